package route

import (
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/create"
	"github.com/gormflake/gormflake/internal/dialect"
)

// checkUpsert refuses an upsert that could move a row, or that could miss its stored twin in another
// database and make a second row.
func (v *view) checkUpsert(stmt *gorm.Statement, t *table, database int) error {
	upsert, ok := create.UpsertOf(stmt)
	if !ok {
		return nil
	}
	for _, a := range upsert.DoUpdates {
		name := strings.ToLower(a.Column.Name)
		from, _ := a.Value.(clause.Column)
		if (name == t.key || name == t.id) && !strings.EqualFold(from.Name, name) {
			return moveError(t, a.Column.Name)
		}
	}

	// A key that has the shard key or the routed ID is met in the row's own database. One that has a
	// value which the plugin has just generated is met nowhere.
	local := func(columns []string) bool {
		return slices.ContainsFunc(columns, func(name string) bool {
			lower := strings.ToLower(name)
			return name != "" && (lower == t.key || lower == t.id || slices.Contains(upsert.Generated, name))
		})
	}
	refuse := func(columns []string) error {
		return fmt.Errorf("%w: an upsert into %s can conflict on (%s), which lacks the shard key %s, so a stored row in another database would get a twin: find the row with the AllShards scope, or use a plain Create",
			ErrWrongShard, t.Name, strings.Join(columns, ", "), t.Key.Name)
	}
	targeted := len(upsert.Target) > 0
	switch {
	case targeted && !local(upsert.Target):
		return refuse(upsert.Target)
	case targeted && v.router.dialect != dialect.MySQL: // MySQL takes no target
		return nil
	case upsert.ByKey:
		return nil
	}

	conn, err := v.conn(database, true, false)
	if err != nil {
		return err
	}
	table := catalog.TableOf(stmt)
	table.Pool = conn
	keys, err := v.router.Catalog.UniqueKeysForWrite(stmt.Context, table)
	for _, key := range keys {
		if !local(key.Names()) && (upsert.OnConstraint == "" || upsert.OnConstraint == key.Name) {
			return refuse(key.Names())
		}
	}
	return err
}
