package vitess

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// keyChecker keeps a child's ID and its shard key in one slot. vtgate knows only the one that has the vindex, and a
// router finds the row by either.
type keyChecker struct {
	tables *placement.Tables
	cache  plan.Cache
}

func newKeyChecker(keyspace string, recorded []*placement.Table) *keyChecker {
	// Unique indexes and broadcast tables are left out: they are vtgate's work.
	tables := placement.NewTables([][]string{{strings.ToLower(keyspace)}})
	for _, listed := range recorded {
		t := *listed
		if !t.Strays { // then each ID is in its key's slot, however low, and no new one may be elsewhere
			t.Floor = 0
		}
		tables.Put(t)
	}
	return &keyChecker{tables: tables, cache: plan.Cache{Dialect: db.MySQL, Advice: new(plan.Advice)}}
}

// CheckKeys refuses, from now on, the statements that would give a child's ID and its shard key different slots.
func (a *Adopted) CheckKeys(tx *gorm.DB) error {
	k := newKeyChecker(a.keyspace.Name, a.tables.All())
	return statement.Wrap(tx, func(next statement.Callback) statement.Callback {
		return func(tx *gorm.DB) {
			conn := tx.Statement.ConnPool
			check := func(ctx context.Context, text string, args []any) error { return k.check(ctx, conn, text, args) }
			statement.RunOn(tx, statement.CheckedPool{ConnPool: conn, Check: check}, next)
		}
	}, "gorm:create", "gorm:query", "gorm:update", "gorm:row", "gorm:raw")
}

func (k *keyChecker) check(ctx context.Context, conn db.Querier, text string, args []any) error {
	p := k.cache.Plan(text, k.tables)
	switch body := p.Statement.Body.(type) {
	case *sqlparse.Insert:
		if t, _ := k.tables.Find(body.Table.Schema, body.Table.Name); t != nil && t.HasID() {
			return checkInsert(ctx, conn, p, t, args)
		}
	case *sqlparse.Update:
		for _, t := range p.Sharded {
			isKey := func(a sqlparse.Assignment) bool { return t.Key.Is(a.Column) || t.ID.Is(a.Column) }
			if t.HasID() && slices.ContainsFunc(body.Set, isKey) {
				return checkUpdate(ctx, conn, p, t, args)
			}
		}
	case nil:
		if at := slices.IndexFunc(p.Sharded, (*placement.Table).HasID); at >= 0 && mayWrite(text) {
			return cannotCheck(p.Sharded[at], "Send one plain INSERT or UPDATE at a time")
		}
	}
	return nil
}

// mayWrite reports whether a text that could not be parsed has a word that stores keys.
func mayWrite(text string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') }), func(word string) bool {
		return word == "insert" || word == "replace" || word == "update"
	})
}

func cannotCheck(t *placement.Table, advice string) error {
	return fmt.Errorf("%w: %s.%s and %s have to stay in one slot, and the statement does not show that they do. %s", plan.ErrWrongShard, t.Name, t.ID.Name, t.Key.Name, advice)
}

func checkInsert(ctx context.Context, conn db.Querier, p *plan.Plan, t *placement.Table, args []any) error {
	bound, err := p.Bind(args)
	if err != nil {
		return err
	}
	if p.Rows == nil && (p.Refusal != nil || p.SameSlot != nil) {
		return cannotCheck(t, "Name the columns, and give both keys a value in each row")
	}
	for _, column := range p.Upsert.Changed {
		if t.Key.Is(column) || t.ID.Is(column) {
			return plan.WouldMove(t, column)
		}
	}
	var old []plan.Keys
	for _, written := range p.Rows {
		row := written.In(bound.Values)
		if err := row.Check(t); err != nil {
			return err
		} else if row.ID.ID <= t.Floor {
			old = append(old, row)
		}
	}
	for some := range slices.Chunk(old, idsAtOnce) {
		if err := checkOldIDs(ctx, conn, t, some); err != nil {
			return err
		}
	}
	return nil
}

// idsAtOnce is how many IDs one question has.
const idsAtOnce = 1000

// checkOldIDs passes a stored row that stays in its slot, and a new one whose ID is in its key's.
func checkOldIDs(ctx context.Context, conn db.Querier, t *placement.Table, rows []plan.Keys) error {
	list := make([]string, len(rows))
	for i, row := range rows {
		list[i] = literal(row.ID.ID, t.ID.Text)
	}
	slots := map[sqltype.ID]int{}
	query := fmt.Sprintf("SELECT %s, %s FROM %s WHERE %[1]s IN (%[4]s)", db.MySQL.Quote(t.ID.Name), t.Slot(db.MySQL), db.MySQL.QuoteTable(t.Name), strings.Join(list, ","))
	err := db.ScanRows(ctx, conn, func(stored *sql.Rows) error {
		var id sqltype.ID
		var slot int
		err := stored.Scan(&id, &slot)
		slots[id] = slot
		return err
	}, query+db.NoLimit)
	if err != nil {
		return err
	}
	return plan.CheckOldIDs(t, rows, slots)
}

func checkUpdate(ctx context.Context, conn db.Querier, p *plan.Plan, t *placement.Table, args []any) error {
	bound, err := p.Bind(args)
	if err != nil {
		return err
	}
	if p.Refusal != nil {
		return cannotCheck(t, "Set a key in a statement on that table alone")
	}
	slots, known := p.Keys.Slots(bound.Values)
	for _, move := range p.Moves {
		moved, err := p.Moved(move, bound.Values, slots)
		switch {
		case err != nil:
			return err
		case moved == "", move.Value.In(bound.Values).Null && !t.Strays: // a child without a parent goes by its own ID
			continue
		case !known:
			return cannotCheck(t, "Limit it to some values of either by = or IN")
		case !t.Strays:
			return plan.WouldMove(t, move.Column)
		}
		// An old ID does not say which slot its row has.
		text, args := p.Probe(bound, plan.SQL("1"), moved, " LIMIT 1")
		if found, err := db.LastRow(ctx, conn, text, args...); err != nil || found != nil {
			return cmp.Or(err, plan.WouldMove(t, move.Column))
		}
	}
	return nil
}
