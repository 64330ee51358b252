package migrations

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// While a blocking copy has a foreign key away, triggers refuse every write that the key would have refused or followed. A cascade fires
// no trigger, so the tables from which one could reach the key's parent refuse their cascades too.

// A keyGuard is one of those triggers.
type keyGuard struct {
	table      schema.Name
	name       string
	timing, on string
	body       string
}

func guardPrefix(k schema.QualifiedKey) string {
	return fmt.Sprintf("gormflake_away_%.6x_", sha256.Sum256([]byte(k.Child.Table+"\x00"+k.Name)))
}

// keyGuards returns those of a key that is to be taken away.
func (v *survey) keyGuards(away *foreignKey) (guards []keyGuard) {
	const hasChild, hasNoParent = 1451, 1452
	quote := db.Postgres.Quote // see createTrigger
	add := func(on schema.Name, timing, event string, number int, conditions ...string) {
		message := fmt.Sprintf("gormflake: the foreign key %s is away for a copy, so this write is refused", away.Name)
		guards = append(guards, keyGuard{on, fmt.Sprint(guardPrefix(away.QualifiedKey), len(guards)), timing, event,
			fmt.Sprintf("IF @@foreign_key_checks AND %s THEN SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = %d, MESSAGE_TEXT = %s; END IF",
				strings.Join(conditions, " AND "), number, db.MySQLString(fmt.Sprintf("%.128s", message)))})
	}
	each := func(format, separator string, columns, others []string) string {
		terms := make([]string, len(columns))
		for i := range columns {
			terms[i] = fmt.Sprintf(format, quote(columns[i]), quote(others[i]))
		}
		return "(" + strings.Join(terms, separator) + ")"
	}
	changes := func(columns []string) string { return "NOT " + each("OLD.%s <=> NEW.%s", " AND ", columns, columns) }
	exists := func(in, from schema.Name, columns []string, row string, values []string) string {
		table := quote(in.Table)
		if in.Schema != from.Schema {
			table = quote(in.Schema) + "." + table
		}
		return "EXISTS (SELECT 1 FROM " + table + " WHERE " + each("%s = "+row+".%s", " AND ", columns, values) + " LOCK IN SHARE MODE)"
	}

	orphan := []string{each("NEW.%s IS NOT NULL%.0s", " AND ", away.Columns, away.Columns), "NOT " + exists(away.Parent, away.Child, away.ParentColumns, "NEW", away.Columns)}
	add(away.Child, "AFTER", "INSERT", hasNoParent, orphan...)
	add(away.Child, "AFTER", "UPDATE", hasNoParent, append([]string{changes(away.Columns)}, orphan...)...)
	children := exists(away.Child, away.Parent, away.Columns, "OLD", away.ParentColumns)
	add(away.Parent, "AFTER", "DELETE", hasChild, children)
	add(away.Parent, "AFTER", "UPDATE", hasChild, changes(away.ParentColumns), children)

	// A reach is a table whose rows a cascade must not delete, or else whose columns it must not change.
	type reach struct {
		table   schema.Name
		columns []string
	}
	seen := map[string]bool{}
	for queue := []reach{{away.Parent, nil}, {away.Parent, away.ParentColumns}}; len(queue) > 0; queue = queue[1:] {
		for _, k := range v.foreignKeys {
			if k == away || k.Child != queue[0].table {
				continue
			}
			onDelete, onUpdate := v.rulesOf(k)
			touches := slices.ContainsFunc(k.Columns, func(column string) bool { return schema.HasName(queue[0].columns, column) })
			children := exists(k.Child, k.Parent, k.Columns, "OLD", k.ParentColumns)
			if (queue[0].columns == nil && onDelete == "CASCADE" || touches && onDelete == "SET NULL") && !seen["delete "+k.ID()] {
				add(k.Parent, "BEFORE", "DELETE", hasChild, children)
				seen["delete "+k.ID()], queue = true, append(queue, reach{k.Parent, nil})
			}
			if touches && schema.Acts(onUpdate) && !seen["update "+k.ID()] {
				add(k.Parent, "BEFORE", "UPDATE", hasChild, changes(k.ParentColumns), children)
				seen["update "+k.ID()], queue = true, append(queue, reach{k.Parent, k.ParentColumns})
			}
		}
	}
	return guards
}

// rulesOf returns what a key does on a delete and on an update. One whose table is hidden may do anything.
func (v *survey) rulesOf(k *foreignKey) (onDelete, onUpdate string) {
	switch child := v.catalog.Table(k.Child); {
	case !k.present:
		return schema.Rules(sqlparse.Tokens(db.MySQL, k.note.Definition))
	case child == nil || child.Definition == nil:
		return "CASCADE", "CASCADE"
	default:
		return schema.Rules(child.Definition.Constraint(k.Name))
	}
}

// putKeyGuard makes one unless it is there. It is the first of its kind, since only then does MariaDB prepare statements again.
func (s *session) putKeyGuard(ctx context.Context, g keyGuard) error {
	return s.patiently(ctx, func(ctx context.Context) error {
		present, err := g.table.On(s.conn).Triggers(ctx)
		if err != nil || slices.ContainsFunc(present, func(p schema.Program) bool { return p.Name == g.name }) {
			return err
		}
		ahead := ""
		if first := schema.FirstTrigger(present, g.timing, g.on); first != "" && s.server.mariaDB {
			ahead = "PRECEDES " + db.MySQL.Quote(first) + " "
		}
		create := fmt.Sprintf("CREATE TRIGGER %s %s %s ON %s FOR EACH ROW %s%s", g.name, g.timing, g.on, db.MySQL.Quote(g.table.Table), ahead, g.body)
		return s.conn.CreateTriggerIn(ctx, g.table.Schema, time.Second, "sql_mode = '"+admin.SQLMode+",ANSI_QUOTES'", create, "sql_mode = '"+admin.SQLMode+"'")
	})
}

// dropKeyGuards finds those of a key by their names, in the databases of some tables.
func (s *session) dropKeyGuards(ctx context.Context, k schema.QualifiedKey, guards []keyGuard) error {
	seen := map[string]bool{}
	for _, g := range guards {
		if seen[g.table.Schema] {
			continue
		}
		seen[g.table.Schema] = true
		names, err := db.Values[string](ctx, s.conn, "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = ? AND trigger_name LIKE ?", g.table.Schema, guardPrefix(k)+"%")
		for _, name := range names {
			err = cmp.Or(err, s.exec(ctx, "DROP TRIGGER IF EXISTS "+schema.Name{Schema: g.table.Schema, Table: name}.SQL()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
