package route

import (
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/fill"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// checkUpsert refuses an upsert that could move a row, or that could miss its stored twin in another
// database and make a second row. Claims is the statement's plan if it has any.
func (v *view) checkUpsert(stmt *gorm.Statement, t *placement.Table, database *cluster.Database, claims *plan.Plan) error {
	upsert, ok := fill.UpsertOf(stmt)
	if !ok {
		return nil
	}
	for _, a := range upsert.DoUpdates {
		_, name, _ := sqlparse.SplitName(database.Dialect, a.Column.Name) // MySQL lets it have its table before it
		from, _ := a.Value.(clause.Column)
		if (t.Key.Is(name) || t.ID.Is(name) || plan.IsRowID(database.Dialect, name)) && !strings.EqualFold(from.Name, name) {
			return plan.WouldMove(t, a.Column.Name)
		}
	}

	// A key that has the shard key or the routed ID is met in the row's own database. One that has a
	// value which the plugin has just generated is met nowhere. A claim is met in any database.
	local := func(columns []string) bool {
		return t.Confines(columns) || claims != nil && claims.SkipsOn(columns) ||
			slices.ContainsFunc(columns, func(name string) bool { return slices.Contains(upsert.Generated, name) })
	}
	refuse := func(columns []string) error {
		return fmt.Errorf("%w: an upsert into %s can conflict on (%s), which lacks the shard key %s, so a stored row in another database would get a twin: look the row up first and update it by its ID, or use a plain Create",
			plan.ErrWrongShard, t.Name, strings.Join(columns, ", "), t.Key.Name)
	}
	targeted := len(upsert.Target) > 0
	switch {
	case targeted && !local(upsert.Target):
		return refuse(upsert.Target)
	case targeted && database.Dialect != db.MySQL: // MySQL takes no target
		return nil
	case upsert.ByKey:
		return nil
	}

	conn, err := v.with(unprepared).Reach(stmt.Context, database, txn.Writes|txn.Looks)
	if err != nil {
		return err
	}
	table := catalog.TableOf(stmt)
	table.Pool = conn
	// They are read each time, since no database would tell of an index that has been added.
	table.LockForWrite(stmt.Context)
	keys, err := table.UniqueKeys(stmt.Context)
	for _, key := range keys {
		if !local(key.Names()) && (upsert.OnConstraint == "" || upsert.OnConstraint == key.Name) {
			return refuse(key.Names())
		}
	}
	return err
}
