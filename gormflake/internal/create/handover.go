package create

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/sqltype"
)

const (
	// maxFlips is how often one INSERT changes sides. It meets both triggers only if a step was killed.
	maxFlips = 4

	// takeoverWait is how long the generator may need to pass a table's highest ID.
	takeoverWait = 10 * time.Second
)

// A Handover remembers who assigns each table's IDs during a migration. It only guesses: the migration's
// triggers refuse an INSERT from the wrong side, which is then sent again from the other.
type Handover struct {
	databaseAssigns sync.Map // quoted table name to bool
}

// leavesToDatabase reports whether the statement should start by leaving its key to AUTO_INCREMENT.
func (c *Callbacks) leavesToDatabase(db *gorm.DB, plan *model.Plan) (bool, error) {
	table := catalog.TableOf(db.Statement)
	if plan.SnowflakeKey() == nil || table.Dialect != dialect.MySQL {
		return false, nil
	}
	// The plugin cannot send a statement that omits its key, so no guard would tell that one of a rollback.
	if known, ok := c.Handover.databaseAssigns.Load(table.Quoted); ok && (known == true || !omitted(db.Statement, plan.Key())) || db.DryRun {
		return known == true, nil
	}
	// dbresolver's callback may come after the plugin's.
	if resolve := db.Callback().Create().Get("gorm:db_resolver"); resolve != nil {
		resolve(db)
		table.Pool = db.Statement.ConnPool
	}
	columns, err := table.Columns(db.Statement.Context)
	if err != nil || len(columns) == 0 { // the INSERT reports a missing table
		return err == nil, err
	}
	if columns[strings.ToLower(plan.Key().DBName)].AutoIncrement {
		c.Handover.databaseAssigns.LoadOrStore(table.Quoted, true)
		return true, nil
	}
	return false, c.takeOver(db.Statement.Context, table, plan)
}

// takeOver makes the plugin the table's assigner, once its IDs are above all that the table has.
func (c *Callbacks) takeOver(ctx context.Context, table catalog.Table, plan *model.Plan) error {
	g, err := c.Source.Generator(ctx)
	if err != nil {
		return fmt.Errorf("gormflake: no ID for %s: %w", table.Name, err)
	}
	if err := c.Tables.Check(ctx, table, plan); err != nil {
		return err
	}
	text, err := table.Highest(ctx, plan.Key().DBName)
	if err != nil && !dialect.IsDenied(err) {
		return err
	}
	highest, _ := sqltype.Parse(text) // none in an empty table
	for deadline := time.Now().Add(takeoverWait); ; {
		id, err := g.Next()
		switch {
		case err != nil:
			return fmt.Errorf("gormflake: no ID for %s: %w", table.Name, err)
		case id > highest:
			c.Handover.databaseAssigns.Store(table.Quoted, false)
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("%w: %s already holds %d, which the generator has not passed after %v", catalog.ErrUnfit, table.Name, highest, takeoverWait)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// withHandover sends an INSERT, and again from the other side if a trigger says so. A refused statement has
// changed nothing, so this works inside a transaction, and the hooks around it run once.
func (c *Callbacks) withHandover(db *gorm.DB, st *state, send func()) {
	stmt, key := db.Statement, st.plan.Key()
	table, clauses := catalog.TableOf(stmt), maps.Clone(stmt.Clauses)
	for flips := 0; ; flips++ {
		send()
		fenced := st.assigned && isFenced(stmt.Context, db.Error, table, key)
		guarded := !st.assigned && st.filled(key) && handover.IsGuard(db.Error, table.Name)
		if flips == maxFlips || !fenced && !guarded {
			return
		}

		db.Error, stmt.Clauses, stmt.Vars, st.assigned = nil, maps.Clone(clauses), nil, guarded
		if stmt.SQL.Reset(); stmt.Result != nil {
			stmt.Result.Error = nil
		}
		if guarded {
			c.Handover.databaseAssigns.Store(table.Quoted, true)
			st.undoWhere(func(f fill) bool { return f.field == key })
		} else if db.AddError(c.takeOver(stmt.Context, table, st.plan)) != nil || db.AddError(c.fill(db, st)) != nil {
			return
		}
	}
}

// isFenced reports whether an error proves that the database has stopped assigning the table's key.
func isFenced(ctx context.Context, refusal error, table catalog.Table, key *model.Field) bool {
	if !handover.LacksDefault(refusal, key.DBName) {
		return handover.IsFence(refusal, table.Name)
	}
	columns, err := table.Columns(ctx)
	return err == nil && len(columns) > 0 && !columns[strings.ToLower(key.DBName)].AutoIncrement
}

// countedSchema makes GORM leave a zero key out of the INSERT and read it back, as it does without the plugin.
func countedSchema(s *schema.Schema, key *model.Field) *schema.Schema {
	return model.WithFields(s, []*model.Field{key}, func(f *schema.Field) { f.HasDefaultValue, f.AutoIncrement = true, true })
}
