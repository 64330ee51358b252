// Package router is the one engine under the GORM plugin and shardsql. It sends a statement to the databases that can
// hold its rows, and merges their answers as one database would have given them, or refuses with the reason. It
// evaluates no expression and implements no collation, and never imports GORM.
//
// # One statement
//
// Take SELECT name FROM users WHERE id IN (?, ?, ?) ORDER BY id LIMIT 2, on four shards.
//
//  1. A front, gormflake/internal/pool or shardsql, hands over the final text, its arguments and a session.
//  2. Package sqlparse reads the text into a tree whose nodes keep their offsets. A text that it cannot delimit is refused if any of its
//     words is a sharded table's name.
//  3. Package plan matches the tree with the tables' declarations, and gives one typed step or a refusal. Here the three arguments are
//     keys, and the answers can be merged by id and cut at two rows. A plan takes no I/O and never changes, so it is cached by its text.
//  4. Package cluster supplies the snapshot: which database owns each slot, and which tables are sharded.
//  5. This package turns the arguments into databases, and judges the views and routines that the statement names. If one database will
//     do, that gets the text as it is. Any other step goes to an operator: merge, unique, broadcast or ddl. None imports another.
//  6. Package merge sends each database the statement with only its own IDs, and with id as an extra column. It orders by that column,
//     drops it, and keeps two rows. Package cells gets such a column out of a database exactly.
//  7. Package session chooses each connection, with package replica if the read allows one.
//  8. Package txn holds the participants of a transaction, and commits them through twophase. A write to several databases gets a
//     transaction even if the session has none.
//
// After an error that may mean a move, the placement record is read again. If it has changed, the statement starts again on a new
// snapshot. It also starts again if PostgreSQL refuses it as prepared before a table changed.
//
// Three shapes are turned into that path. An INSERT with no list of columns is given one from the catalogue. The count of a subquery is
// planned as the subquery, whose merged rows are counted. A UNION ALL is routed part by part, and each database gets all of it, with the
// others' parts made empty. Only GORM's Create takes another way, because a batch has to be split before GORM writes any SQL.
package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/broadcast"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/merge"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/router/replica"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/twophase"
	"github.com/gormflake/gormflake/internal/router/unique"
)

// maxLooked is how many names a router remembers having looked for.
const maxLooked = 10_000

// A Router routes the statements of one cluster. It is safe for concurrent use.
type Router struct {
	*cluster.Cluster
	// Close ends its work in the background. Closing the home database does so too.
	Close func()
	// Replicas is nil if there are none.
	Replicas *replica.Set

	plans     plan.Cache
	merged    *merge.Memory
	copied    broadcast.Memory
	looked    *lru.Cache[string, struct{}] // the names of which the record has had no table
	rehearsal *rehearsal                   // nil unless there is one
	reporter  *presence.Reporter
}

// Open checks the cluster's placement records, and returns its router.
func Open(ctx context.Context, o Options, advice *plan.Advice) (*Router, error) {
	c, err := cluster.Open(ctx, o.Config)
	if err != nil {
		return nil, err
	}
	r, err := New(ctx, c, advice)
	if err != nil {
		return nil, err
	}
	if o.Rehearsal {
		if err := r.beginRehearsal(); err != nil {
			return nil, err
		}
	}
	if !o.PartialCommits && !o.SingleDatabase {
		if err := twophase.Start(ctx, cluster.Keeper{Cluster: c}); err != nil {
			return nil, err
		}
	}
	r.startUpkeep(ctx, o)
	return r, nil
}

// New returns a router that does no work in the background, and needs no Close.
func New(ctx context.Context, c *cluster.Cluster, advice *plan.Advice) (r *Router, err error) {
	r = &Router{Cluster: c, plans: plan.Cache{Dialect: c.Snapshot().Home.Dialect, Advice: advice}, merged: merge.NewMemory()}
	if r.looked, err = lru.New[string, struct{}](maxLooked); err != nil {
		return nil, err
	}
	// With several shards, or one that is down, a table that this has missed is reviewed when it is declared. A guest declares none.
	s := c.Snapshot()
	if err := unique.Survey(ctx, cluster.Keeper{Cluster: c}); err != nil && (c.IsGuest() || len(s.Shards) == 1 && !s.Shards[0].IsUnchecked()) {
		return nil, err
	}
	return r, nil
}

// Plan returns a text's plan for the tables as they are known now.
func (r *Router) Plan(text string) *plan.Plan { return r.plans.Plan(text, r.Snapshot().Tables) }

func (r *Router) newCall(s *session.Session, text string, args []any) Call {
	return Call{Statement: session.Statement{Session: s, Snapshot: r.Snapshot(), Text: text, Args: args}, router: r}
}

// Route returns a statement that is ready to be sent, or says why it cannot be.
func (r *Router) Route(ctx context.Context, s *session.Session, text string, args []any) (Call, error) {
	looks := s.IsLookDue()
	call, err := r.route(ctx, s, text, args)
	if !looks || call.Plan.Statement.Asks != 0 { // a look could overwrite the answer
		return call, err
	}
	d := cmp.Or(call.Database, call.Snapshot.Home)
	if call.Databases != nil {
		d = call.Databases[0]
	}
	if changed, failure := s.Look(ctx, call.Snapshot, d); failure != nil {
		return call, failure
	} else if changed {
		return r.route(ctx, s, text, args)
	}
	return call, err
}

func (r *Router) route(ctx context.Context, s *session.Session, text string, args []any) (Call, error) {
	call := r.newCall(s, text, args)
	call.Plan = r.plans.Plan(text, call.Snapshot.Tables)
	if err := call.Snapshot.CheckNotHandedOver(); err != nil {
		return call, err
	}
	if s.Pinned == nil || call.Plan.Writes && slices.ContainsFunc(call.Plan.Sharded, call.Snapshot.Tables.IsUnmet) {
		if err := r.update(ctx, s, call.Plan); err != nil {
			return call, err
		}
		if latest := r.Snapshot(); latest != call.Snapshot {
			call.Snapshot, call.Plan = latest, r.plans.Plan(text, latest.Tables)
		}
	}
	call.Session = s.In(call.Snapshot)
	if call.Plan.LacksColumns() && s.Foreign == nil {
		if named, err := call.nameColumns(ctx); err != nil {
			return call, err
		} else if named != "" {
			return r.route(ctx, s, named, args)
		}
	}
	if r.Rehearses() {
		return r.rehearse(ctx, call)
	}
	err := call.route(ctx)
	return call, err
}

// Unread returns a statement for the session's pinned or home database, whatever it names.
func (r *Router) Unread(s *session.Session, text string, args []any) Call {
	call := r.newCall(s, text, args)
	call.Session, call.Plan = s.In(call.Snapshot), unread
	call.routeHome()
	return call
}

// CheckInsert judges the functions and views in an INSERT whose rows the front has placed in one database.
func (r *Router) CheckInsert(ctx context.Context, s *session.Session, d *cluster.Database, conn session.Conn, text string) error {
	call := r.newCall(s, text, nil)
	call.Plan, call.rehearsed = r.Plan(text), r.Rehearses()
	if err := call.routeTo(ctx, d, conn); !r.RehearsalAllows(ctx, err, text) {
		return err
	}
	return nil
}

// update brings what is known of a statement's tables up to date.
func (r *Router) update(ctx context.Context, s *session.Session, p *plan.Plan) error {
	_, defines := p.Step.(plan.Definition)
	if defines {
		if err := s.Refresh(ctx); err != nil {
			return err
		}
	} else if p.Copies != nil {
		if err := r.AdmitAll(ctx); err != nil {
			return err
		}
	}
	if p.Table == nil || p.Refusal != nil { // a table that it cannot join may have become a broadcast one
		if err := r.lookFor(ctx, s, p.UnknownTables); err != nil {
			return err
		}
	}
	if needsRows := !defines && p.Refusal == nil; !needsRows {
		return nil
	}
	for _, tables := range [][]*placement.Table{p.Sharded, p.Broadcast} {
		for _, t := range tables {
			// A read can do without the unique indexes that are missing from the record.
			if _, reviewed := r.Snapshot().Tables.Review(t.Name); reviewed && !p.Writes && !t.Pending && r.Snapshot().Tables.IsUnmet(t) {
				continue
			}
			if _, err := r.Ready(ctx, s, t); err != nil && (p.Writes || !errors.As(err, new(unique.NoIndexError))) {
				return err
			}
		}
	}
	return nil
}

// Ready returns a table as the session may use it. One that is pending has to be put on record first, and so have its unique indexes.
func (r *Router) Ready(ctx context.Context, s *session.Session, t *placement.Table) (*placement.Table, error) {
	if !t.Pending && !r.Snapshot().Tables.IsUnmet(t) || Made(s, t) {
		return t, nil
	} else if r.IsGuest() {
		return nil, fmt.Errorf("%w: %s has a unique index that does not hold across databases yet. Run gormflake verify --repair first", plan.ErrCannotEnforce, t.Name)
	}
	return Declare(ctx, s, *t)
}

// lookFor reads the home database's record ahead of the first use of a name, whose table another process may have made just now. The
// statement was about to go to that database anyway.
func (r *Router) lookFor(ctx context.Context, s *session.Session, names []string) error {
	isNew := func(name string) bool {
		_, looked := r.looked.Get(name)
		return !looked
	}
	if !slices.ContainsFunc(names, isNew) {
		return nil
	}
	if read, err := s.RereadIfFree(ctx); !read {
		return err
	}
	for _, name := range names {
		r.looked.Add(name, struct{}{})
	}
	return nil
}
