package migrations

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/migrations/internal/schema"
	"github.com/gormflake/gormflake/migrations/internal/sqltext"
	"github.com/gormflake/gormflake/sqltype"
)

func fenceName(t *schema.Table) string { return objectName("gormflake_fence_", t.Table) }
func guardName(t *schema.Table) string { return objectName("gormflake_guard_", t.Table) }

// objectName keeps a name within MySQL's 64 characters.
func objectName(prefix, table string) string {
	if name := []rune(prefix + table); len(name) > 64 {
		return fmt.Sprintf("%s_%.4x", string(name[:55]), sha256.Sum256([]byte(table)))
	}
	return prefix + table
}

func triggerName(t *schema.Table, name string) string {
	return schema.Name{Schema: t.Schema, Table: name}.SQL()
}

// createTrigger returns the statements that put a trigger on a key's table. Its body is given the names of the
// table and the column. MySQL cannot store a body with a doubled backtick in a name that is not ASCII, so a
// name with a backtick goes in double quotes.
func createTrigger(k *key, name string, body func(table, column string) string) []string {
	head := fmt.Sprintf("CREATE TRIGGER %s BEFORE INSERT ON %s FOR EACH ROW ", triggerName(k.Table, name), k.Table.SQL())
	if !strings.Contains(k.Table.Schema+k.Table.Table+k.Name, "`") {
		return []string{head + body(k.Table.SQL(), sqltext.Quote(k.Name))}
	}
	quote := dialect.Postgres.Quote
	return []string{"SET sql_mode = '" + sqlMode + ",ANSI_QUOTES'", head + body(quote(k.Table.Schema)+"."+quote(k.Table.Table), quote(k.Name)), "SET sql_mode = '" + sqlMode + "'"}
}

func createFence(k *key) []string {
	return createTrigger(k, fenceName(k.Table), func(_, column string) string {
		return fmt.Sprintf("IF NEW.%[1]s IS NULL OR NEW.%[1]s = 0 THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = %d, MESSAGE_TEXT = %s; END IF",
			column, handover.FenceNumber, sqltext.String(handover.FenceText+k.Table.Table))
	})
}

// createGuard returns the trigger that refuses new snowflakes. GORM saves associations as upserts with their
// stored IDs, so it lets through a row that exists, or that the counter may have given out since the
// transaction's snapshot. SELECT INTO reads that snapshot, where a subquery would lock the end of the table.
func createGuard(k *key, counter uint64) []string {
	return createTrigger(k, guardName(k.Table), func(table, column string) string {
		return fmt.Sprintf("BEGIN DECLARE gormflake_found, gormflake_highest BIGINT UNSIGNED; "+
			"IF NEW.%[2]s > %[3]d THEN SELECT COUNT(*) INTO gormflake_found FROM %[1]s WHERE %[2]s = NEW.%[2]s; "+
			"SELECT GREATEST(COALESCE(MAX(%[2]s), 0), %[4]d) INTO gormflake_highest FROM %[1]s; "+
			"IF gormflake_found = 0 AND NEW.%[2]s NOT BETWEEN %[4]d AND gormflake_highest + 2048 THEN "+
			"SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = %[5]d, MESSAGE_TEXT = %[6]s; END IF; END IF; END",
			table, column, uint64(math.MaxUint32), counter, handover.GuardNumber, sqltext.String(handover.GuardText+k.Table.Table))
	})
}

func dropTrigger(t *schema.Table, name string) string {
	return "DROP TRIGGER IF EXISTS " + triggerName(t, name)
}

// swap returns statements under a lock. Its callers create before they drop, so that a kill in between
// leaves both triggers, which refuse every insert, and never neither.
func swap(t *schema.Table, statements ...string) []string {
	return slices.Concat([]string{"LOCK TABLES " + t.SQL() + " WRITE"}, statements, []string{"UNLOCK TABLES"})
}

func (p planner) needSwap(t *schema.Table) {
	p.needTriggers(t)
	p.need(schema.Name{Schema: t.Schema}, "LOCK TABLES")
}

func (p planner) planSwitch() {
	for _, k := range p.survey.keys {
		var sql []string
		switch k.state {
		case Switched, Finished:
			continue
		case Interrupted:
			sql = []string{dropTrigger(k.Table, guardName(k.Table))}
		case RolledBack:
			sql = append(createFence(k), dropTrigger(k.Table, guardName(k.Table)))
		default:
			sql = createFence(k)
		}
		p.needSwap(k.Table)
		parents := p.survey.parentsOf(k.Table)
		p.add(Action{Description: "put up the fence on " + p.survey.tableName(k.Table.Name), SQL: swap(k.Table, sql...), run: func(ctx context.Context, s *session) error {
			return s.holding(ctx, k.Table.Name, parents, func(ctx context.Context) error { return runAll(ctx, s.conn, sql...) })
		}})
	}
}

func (p planner) planRollback() {
	for _, k := range p.survey.keys {
		if k.state == Finished {
			p.plan.Warnings = append(p.plan.Warnings, p.survey.tableName(k.Table.Name)+" is finished, and stays with the plugin")
		}
		if k.state != Switched && k.state != Interrupted {
			continue
		}
		p.needSwap(k.Table)
		p.needAlter(k.Table)
		parents, z := p.survey.parentsOf(k.Table), p.counterZone(k.Table)
		p.add(Action{Description: "put up the guard on " + p.survey.tableName(k.Table.Name), SQL: z.around(swap(k.Table, guardStatements(k, p.config.safeCounter(k.counter, nil))...)...),
			run: func(ctx context.Context, s *session) error {
				return inZone(ctx, s.conn, z, func() error { return s.guard(ctx, k, parents) })
			}})
	}
}

func guardStatements(k *key, counter uint64) []string {
	return slices.Concat([]string{dropTrigger(k.Table, guardName(k.Table))}, createGuard(k, counter),
		[]string{setCounter(k.Table.Name, counter), dropTrigger(k.Table, fenceName(k.Table))})
}

// guard swaps the fence for the guard. The counter is read under the lock, where it stands still.
func (s *session) guard(ctx context.Context, k *key, parents []schema.Name) error {
	busy := map[int64]bool{}
	err := schema.Each(ctx, s.conn, func(row []string) {
		node, _ := strconv.ParseInt(row[0], 10, 64)
		busy[node] = true
	}, "SELECT node FROM gormflake_nodes WHERE holder <> ''")
	if err != nil && !dialect.IsMissingTable(err) && !dialect.IsDenied(err) {
		return err
	}
	return s.holding(ctx, k.Table.Name, parents, func(ctx context.Context) error {
		err := schema.Each(ctx, s.conn, func(row []string) {
			id, _ := sqltype.Parse(row[0])
			busy[s.config.layout.Decode(id).Node] = true
		}, fmt.Sprintf("SELECT %s FROM %s ORDER BY 1 DESC LIMIT 2000", sqltext.Quote(k.Name), k.Table.SQL()))
		if err != nil {
			return err
		}
		d, err := schema.ShowCreate(ctx, s.conn, k.Table.Name)
		if err != nil {
			return err
		}
		return runAll(ctx, s.conn, guardStatements(k, s.config.safeCounter(d.Counter(), busy))...)
	})
}

// safeCounter returns where the counter goes on after snowflakes. It stands at the very ID that a generator
// issues next, and that ID may be on its way to the server, where it would pass the guard as a stored row.
// So the counter moves to the next tick, and to a node that no writer has.
func (c *config) safeCounter(counter uint64, busy map[int64]bool) uint64 {
	l := c.layout
	if counter <= math.MaxUint32 || counter >= 1<<63 {
		return counter
	}
	node := int64(1)<<l.NodeBits - 1
	for node > 0 && busy[node] {
		node--
	}
	if l.SequenceAboveNode {
		node = 0
	}
	below := l.NodeBits + l.SequenceBits
	return (counter>>below+1)<<below | uint64(node)<<l.SequenceBits
}

func (p planner) planFinish() {
	for _, k := range p.survey.keys {
		if k.Table.Counter != nil {
			p.planCopy(&change{table: k.Table, dropCounter: true})
		}
		if p.config.dropFence {
			if p.survey.hidesTriggers(k) {
				p.need(k.Table.Name, "TRIGGER")
			}
			p.planDropTriggers(k.Table, fenceName(k.Table))
		}
	}
}

func (p planner) planDropTriggers(t *schema.Table, name string) {
	if t.HasTrigger(name) {
		p.needTriggers(t)
		p.add(statements("drop the trigger "+readable(name), dropTrigger(t, name)))
	}
}
