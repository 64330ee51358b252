package pool

import (
	"cmp"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/fill"
	"github.com/gormflake/gormflake/gormflake/internal/upsert"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// checkUpsert has the planner judge the upsert of a Create, before any SQL exists.
func (v *view) checkUpsert(stmt *gorm.Statement, t *placement.Table, database *cluster.Database, claims []plan.Claim) error {
	conflict := upsert.ConflictOf(stmt)
	if !conflict.Tolerated() && !conflict.Replaces() {
		return nil
	}
	target, generated, byKey := fill.DescribeUpsert(stmt, conflict)
	rules := plan.Upsert{Table: t, Dialect: database.Dialect, Generated: generated, Claims: claims}
	for _, a := range conflict.DoUpdates {
		_, name, _ := sqlparse.SplitName(database.Dialect, a.Column.Name) // MySQL lets it have its table before it
		if from, _ := a.Value.(clause.Column); !strings.EqualFold(from.Name, name) {
			rules.Changed = append(rules.Changed, name)
		}
	}
	for _, u := range v.router.Snapshot().Tables.Global(t) {
		if u.Claims == "" && !conflict.Updates() && !conflict.Replaces() { // the one shard passes over the row, as a claim would
			rules.Claims = append(slices.Clip(rules.Claims), plan.Claim{Index: u, Skips: true})
		}
	}
	if len(target) > 0 {
		rules.Targets = [][]string{target}
	}
	if err := rules.Check(); err != nil || byKey || !rules.MeetsByAnyIndex() {
		return err
	}

	conn, err := v.with(unprepared).Reach(stmt.Context, database, txn.Writes|txn.Looks)
	if err != nil {
		return err
	}
	table := catalog.TableOf(stmt)
	table.Conn = conn
	// They are read each time, since no database would tell of an index that has been added.
	table.LockForWrite(stmt.Context)
	keys, err := table.UniqueKeys(stmt.Context)
	var indexes [][]string
	for _, key := range keys {
		if conflict.OnConstraint == "" || conflict.OnConstraint == cmp.Or(key.Written, key.Name) {
			indexes = append(indexes, upsert.KeyColumns(key))
		}
	}
	return cmp.Or(err, rules.CheckIndexes(indexes))
}
