package route

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/gormflake/internal/sqlshape"
)

// A query is one statement on its way to its databases.
type query struct {
	*view
	text string
	args []any

	shape  *sqlshape.Statement // nil if it was not read
	tables *tableSet
	main   *table

	unmoved []string // conditions that an UPDATE gains, so that it moves no row

	database  int
	databases []int // set instead, if there are several
}

func (q *query) writes() bool { return q.shape == nil || q.shape.Verb != sqlshape.Select }

func (q *query) isSavepoint() bool { return q.tx != nil && q.shape != nil && q.shape.Savepoint != "" }

// route chooses the databases, or says why it cannot.
func (q *query) route(ctx context.Context) error {
	if q.database = q.fallback(); q.migrating {
		return nil
	}
	q.shape, q.tables = q.router.shapes.Parse(q.text), q.router.tables.Load()
	named, err := q.shardedTable(ctx)
	if named == nil || err != nil {
		return err
	}
	if q.foreign != nil {
		return foreignError(named.Name)
	}
	if why := q.obstacle(); why != "" {
		if q.pin != unpinned {
			return nil // the application has taken charge
		}
		return noKey(named.Name, why)
	}
	q.main = q.tables.sharded[q.shape.Sources[0].Table]
	if q.shape.Verb == sqlshape.Insert {
		return q.routeInsert(ctx)
	}

	slots, known := q.slotsOf(q.shape.Where)
	if !known && !q.all && q.pin == unpinned {
		columns := q.main.Key.Name
		if q.main.id != "" {
			columns += " or " + q.main.ID.Name
		}
		return fmt.Errorf("%w, or let it visit all with the gormflake.AllShards scope", noKey(q.main.Name, "the statement does not limit "+columns+" to some values by = or IN"))
	}
	databases := q.router.ownersOf(slots)
	if q.pin != unpinned {
		databases = set{}.with(q.pin)
	}
	if q.shape.Verb == sqlshape.Update {
		if err := q.refuseMoves(ctx, slots, databases); err != nil {
			return err
		}
	}
	if databases.len() > 1 {
		q.databases = slices.Collect(databases.all)
		return nil
	}
	// Where no row can match, any shard gives the right answer.
	q.database = 0
	for database := range databases.all {
		q.database = database
	}
	if q.unmoved != nil {
		q.text, q.args = q.forDatabase(q.database, "")
	}
	return nil
}

func foreignError(table string) error {
	return fmt.Errorf("%w for the table %s: the statement is on a pool that cannot be routed, as in db.Connection or a session from before db.Use", ErrNoShardKey, table)
}

// shardedTable returns a sharded table that the statement names, or nil.
func (q *query) shardedTable(ctx context.Context) (*table, error) {
	for _, name := range q.shape.Names {
		if q.tables.sharded[name] == nil && q.pin == unpinned && q.shape.Verb != sqlshape.Other && q.isNews(name) {
			if err := q.reread(ctx); err != nil {
				return nil, err
			}
			q.router.looked.Store(name, time.Now())
			q.tables = q.router.tables.Load()
		}
		if t := q.tables.sharded[name]; t != nil {
			return t, nil
		}
		if q.pin == unpinned && q.tables.unclaimed[name] {
			return nil, noKey(name, "the shards have such a table, and the plugin does not know where its rows belong: pass its model to AutoMigrate or gormflake.Check first")
		}
	}
	return nil, nil
}

// isNews reports whether another process may have put a table on record since this one last looked.
func (q *query) isNews(name string) bool {
	if slices.ContainsFunc(q.shape.Sources, func(s sqlshape.Source) bool { return q.tables.sharded[s.Table] != nil }) {
		return false // an alias, or a join that is refused either way
	}
	last, ok := q.router.looked.Load(name)
	return !ok || time.Since(last.(time.Time)) > rereadAfter && (q.tx == nil || !q.tx.started())
}

// obstacle says why the statement's keys cannot be trusted, or returns "".
func (q *query) obstacle() string {
	s := q.shape
	if s.Obstacle != "" {
		return s.Obstacle
	}
	if s.Arguments != len(q.args) {
		return fmt.Sprintf("it has %d placeholders and %d arguments", s.Arguments, len(q.args))
	}
	for i, source := range s.Sources {
		if q.tables.sharded[source.Table] == nil {
			return "it joins " + source.Table + ", which is in the home database"
		}
		if i > 0 && !slices.ContainsFunc(source.Links, func(link [2]sqlshape.Column) bool { return q.together(i, link) }) {
			return "it joins " + source.Table + " by other columns than the shard keys, so the rows may be in different databases"
		}
	}
	return ""
}

// together reports whether an equality keeps a joined table's rows in the slot of an earlier table's.
func (q *query) together(joined int, link [2]sqlshape.Column) bool {
	sourceOf := func(c sqlshape.Column) int {
		return slices.IndexFunc(q.shape.Sources[:joined+1], func(s sqlshape.Source) bool {
			return s.Alias == c.Table && q.tables.sharded[s.Table].locates(c.Name)
		})
	}
	a, b := sourceOf(link[0]), sourceOf(link[1])
	return min(a, b) >= 0 && min(a, b) < joined && max(a, b) == joined
}
