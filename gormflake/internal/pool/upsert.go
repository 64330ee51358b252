package pool

import (
	"cmp"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/fill"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// checkUpsert has the planner judge the upsert of a Create, before any SQL exists.
func (v *view) checkUpsert(stmt *gorm.Statement, t *placement.Table, database *cluster.Database, claims []plan.Claim) error {
	upsert, ok := fill.UpsertOf(stmt)
	if !ok {
		return nil
	}
	rules := plan.Upsert{Table: t, Dialect: database.Dialect, Generated: upsert.Generated, Claims: claims}
	for _, a := range upsert.DoUpdates {
		_, name, _ := sqlparse.SplitName(database.Dialect, a.Column.Name) // MySQL lets it have its table before it
		if from, _ := a.Value.(clause.Column); !strings.EqualFold(from.Name, name) {
			rules.Changed = append(rules.Changed, name)
		}
	}
	if len(upsert.Target) > 0 {
		rules.Targets = [][]string{upsert.Target}
	}
	if err := rules.Check(); err != nil || upsert.ByKey || !rules.MeetsByAnyIndex() {
		return err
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
	var indexes [][]string
	for _, key := range keys {
		if upsert.OnConstraint == "" || upsert.OnConstraint == key.Name {
			indexes = append(indexes, key.Names())
		}
	}
	return cmp.Or(err, rules.CheckIndexes(indexes))
}
