package vitess

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/vtgate"
)

// vtgate drops a row of an upsert, with no error, unless each lookup leads from the row's value to that very row. It may lead to another
// row, or to one that no longer has the value, or be newer than the transaction's snapshot. Of several columns vtgate checks only the
// first, and so can also store a value twice.

// rowsAtOnce is how many rows one question is about.
const rowsAtOnce = 200

// checkUpsert follows an INSERT. One that only skips rows is left to package upsert, which looks for them by every unique index.
func (c *writeChecker) checkUpsert(tx *gorm.DB) error {
	stmt := tx.Statement
	conflict, _ := stmt.Clauses["ON CONFLICT"].Expression.(clause.OnConflict)
	if conflict.DoNothing || !conflict.UpdateAll && len(conflict.DoUpdates) == 0 {
		return nil
	}
	table := catalog.TableOf(stmt).Quoted
	t, err := c.of(stmt.Context, stmt.ConnPool, table)
	if err != nil {
		return err
	}
	sent, _ := stmt.Clauses["VALUES"].Expression.(clause.Values)
	for _, v := range t.lookups {
		if len(sent.Values) == 1 && tx.RowsAffected > 0 && len(v.Names()) == 1 {
			continue
		}
		for rows := range slices.Chunk(project(sent, append(v.Names(), t.placedBy.Columns)), rowsAtOnce) {
			if err := c.checkRows(tx, table, t.placedBy, v, rows); err != nil {
				return err
			}
		}
	}
	return nil
}

// project returns some columns of the rows that have no NULL in them. A lookup has no entry for the others.
func project(sent clause.Values, columns []string) (rows [][]any) {
	for _, whole := range sent.Values {
		var row []any
		for _, name := range columns {
			at := slices.IndexFunc(sent.Columns, func(c clause.Column) bool { return strings.EqualFold(c.Name, name) })
			if at < 0 {
				return nil
			} else if value, err := driver.DefaultParameterConverter.ConvertValue(whole[at]); value != nil || err != nil {
				row = append(row, whole[at])
			}
		}
		if len(row) == len(columns) {
			rows = append(rows, row)
		}
	}
	return rows
}

// checkRows takes each row's values in a lookup, and then the key that places it.
func (c *writeChecker) checkRows(tx *gorm.DB, table string, placedBy, lookup vtgate.Vindex, rows [][]any) error {
	ask := func(query string, args ...any) ([]string, error) {
		built := gorm.Statement{DB: tx, Context: tx.Statement.Context}
		gorm.Expr(query, args...).Build(&built)
		return db.Values[string](built.Context, tx.Statement.ConnPool, built.SQL.String(), built.Vars...)
	}
	names := lookup.Names()
	var whole, values, firsts []any
	for _, row := range rows {
		whole, values, firsts = append(whole, row), append(values, row[:len(names)]), append(firsts, row[0])
	}
	columns := db.MySQL.QuoteAll("", names)
	// A locking read would lock gaps in the shards that lack a value, and so hold up other inserts.
	own, err := ask(fmt.Sprintf("SELECT (%s, %s) IN ? FROM %s WHERE %s IN ? AND (%[1]s) IN ?",
		columns, db.MySQL.Quote(placedBy.Columns), table, db.MySQL.Quote(names[0])), whole, firsts, values)
	if slices.Contains(own, "0") {
		return fmt.Errorf("gormflake: %w: another row of %s has the same (%s), and Vitess lets an upsert meet a row only by its own key: look that row up, and update it",
			gorm.ErrDuplicatedKey, table, lookup.Columns)
	} else if err != nil || len(own) == len(rows) {
		return err
	}
	// A stored row keeps its value if the upsert does not assign it. Only the vindex knows whether that row has been passed on.
	keyspaceIDs := func(v vtgate.Vindex, value any) ([]string, error) {
		return ask("SELECT hex_keyspace_id FROM "+vtgate.Table(c.keyspace.Name, v.Name)+" WHERE id = ?", value)
	}
	for _, row := range rows {
		listed, err := keyspaceIDs(lookup, row[0])
		if err != nil {
			return err
		}
		placed, err := keyspaceIDs(placedBy, row[len(names)])
		if err != nil {
			return err
		} else if !slices.ContainsFunc(placed, func(id string) bool { return slices.Contains(listed, id) }) {
			return fmt.Errorf("gormflake: %w", vtgate.Dropped(table))
		}
	}
	return nil
}
