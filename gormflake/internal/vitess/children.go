package vitess

import (
	"database/sql"
	"fmt"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// checkChildren refuses a stored child that comes with a parent in another slot, where Vitess places it by that parent. vtgate sends it
// to the new parent's shard, which knows nothing of the stored row, so its ID would be there twice. Only an ID outside its key's slot is looked up.
func (c *writeChecker) checkChildren(stmt *gorm.Statement, own *model.Plan) error {
	if own == nil || own.ChildKey() == nil || own.Schema != stmt.Schema {
		return nil
	}
	rows, _ := model.RowsOf(stmt.ReflectValue, own.Schema) // the create callback reports that
	id, slots := own.ChildKey(), map[sqltype.ID]int{}
	var list []string
	for _, row := range rows.All {
		child, _ := id.Get(row)
		if parent, ok := own.Shard.Get(row); ok && child != 0 && shard.Slot(child) != shard.Slot(parent) {
			slots[child], list = shard.Slot(parent), append(list, literal(child, id.IsText()))
		}
	}
	if list == nil {
		return nil
	}
	table := catalog.TableOf(stmt).Quoted
	t, err := c.of(stmt.Context, stmt.ConnPool, table)
	if err != nil || !strings.EqualFold(t.placedBy.Columns, own.Shard.DBName) {
		return err
	}
	return db.ScanRows(stmt.Context, stmt.ConnPool, func(stored *sql.Rows) error {
		var child, parent sqltype.ID
		if err := stored.Scan(&child, &parent); err != nil || shard.Slot(parent) == slots[child] {
			return err
		}
		return plan.WouldMove(&placement.Table{Name: stmt.Table}, own.Shard.DBName)
	}, fmt.Sprintf("SELECT %s, %s FROM %s WHERE %[1]s IN (%[4]s)", db.MySQL.Quote(id.DBName), db.MySQL.Quote(own.Shard.DBName), table, strings.Join(list, ",")))
}

// literal returns an ID as SQL, for a column of text or of numbers.
func literal(id sqltype.ID, isText bool) string {
	if isText {
		return "'" + id.String() + "'"
	}
	return id.String()
}
