package vitess

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/vtgate"
)

// rangesLast is how long vtgate's word is taken that a table's rows stay together. Vitess can reshard at any time.
const rangesLast = time.Second

// CheckRanges refuses new children that Vitess places by their own IDs, once the keyspace splits a slot between shards. Only an
// ID's slot is its parent's, so the rows of one parent would be in two shards, and no index would keep them unique.
func CheckRanges(db *gorm.DB, k *vtgate.Keyspace, plans *model.Registry) error {
	var passed sync.Map // a table's name to the time of the question
	check := func(stmt *gorm.Statement) error {
		own, now := plans.OfTable(stmt.Table), time.Now()
		if asked, ok := passed.Load(stmt.Table); ok && now.Sub(asked.(time.Time)) < rangesLast || own == nil || own.ChildKey() == nil {
			return nil
		}
		shard, err := k.SplitSlot(stmt.Context, stmt.ConnPool)
		if err != nil {
			return err
		} else if shard == "" {
			passed.Store(stmt.Table, now)
			return nil
		}
		vindexes, err := k.Vindexes(stmt.Context, stmt.ConnPool, stmt.Table)
		if err != nil || vindexes == nil {
			return err
		}
		if v := vindexes[0]; v.Type == reverseBits && strings.EqualFold(v.Columns, own.ChildKey().DBName) {
			return fmt.Errorf("%w: Vitess's shard %s has only part of a slot, and the VSchema places %s by %s, so rows with the same %s would be parted. "+
				"Reshard to at most 128 ranges that each end on an even byte, or move the table to a keyspace that places it by %[5]s",
				plan.ErrWrongShard, shard, stmt.Table, v.Columns, own.Shard.DBName)
		}
		passed.Store(stmt.Table, now)
		return nil
	}
	return statement.Wrap(db, func(next statement.Callback) statement.Callback {
		return func(db *gorm.DB) {
			if db.Error == nil && !db.DryRun {
				db.AddError(check(db.Statement))
			}
			next(db)
		}
	}, "gorm:create")
}
