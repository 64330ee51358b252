// Package query is the router's front for the command line. It has no models, so it knows the tables from the placement record alone.
// It takes no lease, leaves no note of itself, and does none of the applications' upkeep.
package query

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// A Cluster is the databases of a sharded application, or one plain database.
type Cluster struct {
	router *router.Router
	// session is what each statement's starts from.
	session session.Session
}

// Options change how statements are run.
type Options struct {
	// On is the name of the one database that gets every statement, or "".
	On string
	// MergeLimit is the most rows that may be held to sort or group them.
	MergeLimit int
	// PartialCommits turns two-phase commit off.
	PartialCommits bool
}

var advice = &plan.Advice{
	Pin:       "Run it in one shard at a time with --on NAME",
	Apart:     "Read the two with a statement each",
	Hold:      "raise the limit with --merge-limit",
	Declare:   "start an application that has it in its models or in WithTables",
	Broadcast: "have the application declare it as a broadcast table",
}

// Reword replaces the advice in a router's error that only a Go program could follow.
var Reword = strings.NewReplacer(
	twophase.Ways, "Or pass --partial-commits, and accept that a crash can leave half of the write",
	"Do that in a transaction of its own, or pass WithPartialCommits", "Pass --partial-commits, and accept that a crash can leave half of the write",
	"run the whole of EachShard again", "see gormflake status for the shards that there are now",
	cluster.ErrNotOpened.Error()+": ", "",
).Replace

// Open checks the databases against their records. It asks for each shard by name, and open returns nil for one that it does not have.
func Open(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error)) (*Cluster, error) {
	c, err := cluster.OpenAsGuest(ctx, home, func(_ context.Context, name string) (*sql.DB, error) {
		pool, err := open(name)
		if pool == nil && err == nil {
			err = fmt.Errorf("%w: %s", cluster.ErrNotGiven, name)
		}
		return pool, err
	})
	if err != nil {
		return nil, err
	}
	r, err := router.New(ctx, c, advice)
	if err != nil {
		return nil, err
	}
	opened := &Cluster{r, session.Session{Cluster: c, All: true, SplitsInserts: true}}
	if s := c.Snapshot(); s.ID() == "" { // or DDL would make a record, to keep its journal in
		opened.session.Pinned = s.Home
	}
	return opened, nil
}

// Set applies options to the statements that follow.
func (c *Cluster) Set(o Options) error {
	if o.MergeLimit < 1 {
		return errors.New("--merge-limit has to be at least 1")
	}
	c.session.MergeLimit, c.router.Commits.Partial = o.MergeLimit, o.PartialCommits
	if o.On == "" {
		return nil
	}
	databases := c.router.Snapshot().Databases()
	for _, d := range databases {
		if d.Name == o.On {
			c.session.Pinned = d
			return nil
		}
	}
	return fmt.Errorf("--on has to be one of the databases: %s", strings.Join(names(databases), ", "))
}

func names(databases []*cluster.Database) (names []string) {
	for _, d := range databases {
		names = append(names, d.Name)
	}
	return names
}
