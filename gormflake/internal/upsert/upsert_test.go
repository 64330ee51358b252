package upsert

import (
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/sqltype"
)

type note struct {
	ID   sqltype.ID
	Text string
}

func dryRun(t *testing.T, dialector gorm.Dialector) *gorm.DB {
	return must.Get(gorm.Open(dialector, &gorm.Config{DryRun: true, DisableAutomaticPing: true, SkipDefaultTransaction: true}))(t)
}

func TestWhatAnInsertDoesAboutAStoredRow(t *testing.T) {
	tx := dryRun(t, postgres.Open(""))
	for want, way := range map[[4]bool]clause.Expression{ // tolerated, skips, updates, replaces
		{}:                          clause.Insert{},
		{true, true, false, false}:  clause.Insert{Modifier: "or ignore"},
		{true, false, true, false}:  clause.OnConflict{UpdateAll: true},
		{false, false, false, true}: clause.Insert{Modifier: "OR REPLACE"},
	} {
		c := ConflictOf(tx.Clauses(way).Statement)
		must.Equal(t, [4]bool{c.Tolerated(), c.skips(), c.Updates(), c.Replaces()}, want)
	}
}

func TestGuardNamesOnlyTheNewIDs(t *testing.T) {
	onMySQL := mysql.New(mysql.Config{SkipInitializeWithVersion: true})
	for name, c := range map[string]struct {
		dialector gorm.Dialector
		given     []any
		want      string
	}{
		"all are new":           {postgres.Open(""), nil, `WHERE CASE WHEN "notes"."id" = "excluded"."id" THEN CAST(`},
		"some are given":        {onMySQL, []any{int64(5)}, "`id` = VALUES(`id`) AND `id` BETWEEN ? AND ?"},
		"one is in their midst": {onMySQL, []any{int64(11)}, "`id` = VALUES(`id`) AND `id` IN (?,?)"},
	} {
		t.Run(name, func(t *testing.T) {
			tx := dryRun(t, c.dialector).Table("notes").Clauses(clause.OnConflict{UpdateAll: true})
			plan := must.Get(new(model.Registry).Parse(tx, &note{}))(t)
			in := &Insert{Plan: plan, GuardColumn: "id"}
			in.guardRepeats(tx.Statement, catalog.TableOf(tx.Statement), []newColumn{{Field: plan.Key(), values: []any{int64(10), int64(12)}, given: c.given}})
			must.Contain(t, tx.Create(&note{ID: 10}).Statement.SQL.String(), c.want, repeatMark)
		})
	}
}
