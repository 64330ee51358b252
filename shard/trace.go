package shard

import (
	"context"
	"database/sql"
	"time"
)

// A Tracer is told of every statement that the router handles, under GORM and under shardsql. Its methods run on the statement's
// goroutine, and are called from many at once.
type Tracer interface {
	// TraceStart returns the context in which the statement runs, and with which TraceEnd is called.
	TraceStart(ctx context.Context) context.Context
	// TraceEnd is called when a write has ended, or a query has its first rows.
	TraceEnd(ctx context.Context, t Trace)
}

// A ClusterTracer is a Tracer that is also told of the databases: at the start, and whenever the process follows a move. The
// generation counts the cluster's slot tables from 1.
type ClusterTracer interface {
	Tracer
	TraceCluster(generation int, pools map[string]*sql.DB)
}

// A CommitTracer is a Tracer that is also given, at the start, a function that returns the latest CommitStats.
type CommitTracer interface {
	Tracer
	TraceCommits(stats func() CommitStats)
}

// CommitStats count one process's work on transactions that span databases.
type CommitStats struct {
	// Atomic is how many it has committed in two phases.
	Atomic int64
	// Resolved is how many parts of other writers' transactions it has finished.
	Resolved int64
	// InDoubt is how many transactions it, or the process that looks in its place, could not finish. Their rows are locked.
	// OldestInDoubt is how long ago the first of those began to span databases.
	InDoubt       int
	OldestInDoubt time.Duration
}

// A Trace is what has become of one statement.
type Trace struct {
	// SQL is as the application sent it, without its arguments. It is "" for a Create that was refused before GORM built it.
	SQL      string
	Duration time.Duration
	// Visits are in the order in which they ended. Besides the statement's own, they are for what the router had to ask on its behalf.
	Visits []Visit
	// Merged is true if the answers of several databases were made into one.
	Merged bool
	// Refused is true if Err is the router's refusal of a statement that it cannot route, merge or keep within the constraints.
	Refused bool
	// Resent counts the times that it was routed again, as after a move.
	Resent int
	Err    error
}

// A Visit is one turn of a statement in one database, with any wait for a connection.
type Visit struct {
	// Database is its name on the placement record.
	Database string
	// Replica is 0 for the primary, or else the replica's place among the database's, counted from 1. After an Err there, another server is asked.
	Replica  int
	Start    time.Time
	Duration time.Duration
	Err      error
}
