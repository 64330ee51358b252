package create

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/sqltype"
)

const ignoreSavepoint = "gormflake_ignore"

// insertIgnoring sends MySQL's INSERT IGNORE beside a counter as it is, and learns from the warnings whether a row was
// skipped for its new key. The collision guard would fire the UPDATE triggers of skipped rows, and needs the right
// to update. It returns false, with nothing written, where that guard has to do: outside a transaction, or with more
// warnings than the server keeps.
func (c *Callbacks) insertIgnoring(db *gorm.DB, st *state, insert func(*gorm.DB)) (done bool) {
	stmt, table := db.Statement, catalog.TableOf(db.Statement)
	if prepared, ok := table.Pool.(*gorm.PreparedStmtTX); ok {
		table.Pool = prepared.Tx // SAVEPOINT and SHOW WARNINGS cannot be prepared
	}
	keys, _ := newKeys(stmt, st)
	if _, inTransaction := table.Pool.(*sql.Tx); !inTransaction || len(keys) == 0 || st.plan.SnowflakeKey() == nil {
		return false
	}
	if _, err := table.Pool.ExecContext(stmt.Context, "SAVEPOINT "+ignoreSavepoint); db.AddError(err) != nil {
		return true
	}
	insert(db)
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema) // checked when they were filled
	_, returning := stmt.Clauses["RETURNING"]                  // GORM then miscounts skipped rows
	if db.Error != nil || db.RowsAffected == int64(rows.Len()) && !returning {
		return true
	}

	var collided bool
	var shown, raised int
	err := table.Query(stmt.Context, "SHOW WARNINGS", nil, func(warning *sql.Rows) error {
		var level, code, message string
		err := warning.Scan(&level, &code, &message)
		shown++
		collided = collided || code == "1062" && slices.ContainsFunc(keys, func(id sqltype.ID) bool { return strings.Contains(message, id.String()) })
		return err
	})
	if err == nil {
		err = table.Pool.QueryRowContext(stmt.Context, "SHOW COUNT(*) WARNINGS").Scan(&raised)
	}
	if db.AddError(err) != nil || !collided && shown == raised {
		return true
	}
	if _, err := table.Pool.ExecContext(stmt.Context, "ROLLBACK TO "+ignoreSavepoint); db.AddError(err) != nil {
		return true
	}
	if !collided && table.Transactional(stmt.Context) {
		stmt.SQL.Reset()
		stmt.Vars = nil
		return false
	}
	if collided {
		db.AddError(fmt.Errorf("%w: the INSERT was undone", catalog.ErrUnfit))
		c.reportCollision(db, st)
	}
	return true
}
