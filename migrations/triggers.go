package migrations

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

func (p planner) needSwap(t *schema.Table) {
	p.needTriggers(t.Name)
	p.need(schema.Name{Schema: t.Schema}, "LOCK TABLES")
}

// maySwap reports whether the account may replace a table's triggers.
func (p planner) maySwap(t *schema.Table) bool {
	return p.survey.grants.Allow("TRIGGER", t.Name) && p.survey.grants.Allow("LOCK TABLES", schema.Name{Schema: t.Schema}) && !p.survey.lacksSuper()
}

// planSwap adds an action that changes a table's triggers while it holds that table and its parents.
func (p planner) planSwap(t *schema.Table, description string, sql []string) {
	p.needSwap(t)
	parents := p.survey.parentsOf(t)
	p.add(Action{Description: description, SQL: underLock(t.Name, sql...), run: func(ctx context.Context, s *session) error {
		return s.holding(ctx, t.Name, parents, func(ctx context.Context) error { return s.conn.Exec(ctx, sql...) })
	}})
}

func (p planner) planSwitch() {
	if slices.ContainsFunc(p.survey.keys, p.survey.awaitsPlugin) {
		p.warn("no plugin seems to have ever run here, since this account sees no table %s. After switch, every insert without an ID fails: "+
			"first deploy every writer with db.Use(gormflake.Plugin). A plugin with a fixed node, or with its leases elsewhere, makes no such table", leaseTable)
	}
	for _, k := range p.survey.keys {
		var sql []string
		switch k.state {
		case Switched, Finished:
			continue
		case Interrupted:
			sql = []string{dropTrigger(k.Table, guardName(k.Table))}
		case RolledBack:
			sql = append(createFence(k, fenceName(k.Table)), dropTrigger(k.Table, guardName(k.Table)))
		default:
			sql = createFence(k, fenceName(k.Table))
		}
		p.planSwap(k.Table, "refuse inserts without an ID in "+p.survey.tableName(k.Table.Name), sql)
	}
}

func (p planner) planRollback() {
	for _, k := range p.survey.keys {
		if k.state == Finished {
			p.warn("%s is finished, and stays with the plugin", p.survey.tableName(k.Table.Name))
		}
		if k.state != Switched && k.state != Interrupted {
			continue
		}
		p.needSwap(k.Table)
		p.needAlter(k.Table)
		parents, z := p.survey.parentsOf(k.Table), p.counterZone(k.Table)
		p.add(Action{Description: "refuse new snowflakes in " + p.survey.tableName(k.Table.Name), SQL: z.around(underLock(k.Table.Name, guardStatements(k, safeCounter(p.config.layout, k.counter, nil))...)...),
			run: func(ctx context.Context, s *session) error {
				return inZone(ctx, s.conn, z, func() error { return s.guard(ctx, k, parents) })
			}})
	}
}

func guardStatements(k *key, counter uint64) []string {
	return slices.Concat([]string{dropTrigger(k.Table, guardName(k.Table))}, createGuard(k, guardName(k.Table), counter),
		[]string{setCounter(k.Table.Name, counter), dropTrigger(k.Table, fenceName(k.Table))})
}

// guard swaps the fence for the guard. The counter is read under the lock, where it stands still.
func (s *session) guard(ctx context.Context, k *key, parents []schema.Name) error {
	busy := map[int64]bool{}
	err := db.EachText(ctx, s.conn, func(row []string) {
		node, _ := strconv.ParseInt(row[0], 10, 64)
		busy[node] = true
	}, "SELECT node FROM "+leaseTable+" WHERE holder <> ''")
	if err != nil && !db.IsMissingTable(err) && !db.IsDenied(err) {
		return err
	}
	return s.holding(ctx, k.Table.Name, parents, func(ctx context.Context) error {
		err := db.EachText(ctx, s.conn, func(row []string) {
			id, _ := sqltype.Parse(row[0])
			busy[s.config.layout.Decode(id).Node] = true
		}, fmt.Sprintf("SELECT %s FROM %s ORDER BY 1 DESC LIMIT 2000", db.MySQL.Quote(k.Name), k.Table.SQL()))
		if err != nil {
			return err
		}
		d, err := k.Table.Name.On(s.conn).ShowCreate(ctx)
		if err != nil {
			return err
		}
		return s.conn.Exec(ctx, guardStatements(k, safeCounter(s.config.layout, d.Counter(), busy))...)
	})
}

// safeCounter returns where the counter goes on after snowflakes. It stands at the very ID that a generator
// issues next, and that ID may be on its way to the server, where it would pass the guard as a stored row.
// So the counter moves to the next tick, and to nodes that no writer has: as many as the guard's margin covers.
func safeCounter(l snowflake.Layout, counter uint64, busy map[int64]bool) uint64 {
	if counter <= math.MaxUint32 || counter >= 1<<63 {
		return counter
	}
	wanted := int64(guardMargin)>>l.SequenceBits + 1
	node, free := int64(1)<<l.NodeBits, int64(0)
	for node > 0 && free < wanted {
		node--
		free++
		if busy[node] {
			free = 0
		}
	}
	if l.SequenceAboveNode {
		node = 0
	}
	below := l.NodeBits + l.SequenceBits
	return (counter>>below+1)<<below | uint64(node)<<l.SequenceBits
}

func (p planner) planFinish() {
	var changes []*change
	for _, k := range p.survey.keys {
		if k.Table.Counter != nil {
			changes = append(changes, &change{table: k.Table, dropCounter: true})
		}
	}
	if p.config.copiesOnline(Finish, p.survey.server) {
		p.planOnline(changes)
		changes = nil
	}
	p.planOutdatedTriggers()
	for _, c := range changes {
		p.planCopy(c)
	}
	for _, k := range p.survey.keys {
		if p.config.dropFence {
			p.planDropFence(k)
		}
	}
}

// planDropFence leaves a key with neither a counter nor a fence.
func (p planner) planDropFence(k *key) {
	if p.survey.hidesTriggers(k) {
		p.need(k.Table.Name, "TRIGGER")
	}
	if p.survey.server.lax && (k.Table.Counter != nil || hasTriggerOrSpare(k.Table, fenceName(k.Table))) {
		p.block("sql_mode is not strict, so once the trigger is dropped, an insert without an ID would store ID 0 with no error: " +
			"add STRICT_TRANS_TABLES to the sql_mode of the server and of the DSN, or leave out --drop-fence")
	}
	p.planDropTriggers(k.Table, fenceName(k.Table))
}

// planLastTriggers leaves a key's table as Finish would: with no guard, and with the fence unless that is to be dropped.
func (p planner) planLastTriggers(k *key) {
	switch name := fenceName(k.Table); {
	case p.config.dropFence:
		p.planDropFence(k)
	case !hasTriggerOrSpare(k.Table, name):
		p.needTriggers(k.Table.Name)
		p.add(statements("refuse inserts without an ID in "+p.survey.tableName(k.Table.Name), createFence(k, name)...))
	}
	p.planDropTriggers(k.Table, guardName(k.Table))
}

// planDropTriggers relies on planOutdatedTriggers, which has put the trigger in the place of any spare.
func (p planner) planDropTriggers(t *schema.Table, name string) {
	if hasTriggerOrSpare(t, name) {
		p.needTriggers(t.Name)
		p.add(statements("drop the trigger "+readable(name), dropTrigger(t, name)))
	}
}
