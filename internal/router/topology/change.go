package topology

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// A Change is one piece of DDL on its way through the shards, which cannot be made atomic. Before it runs in a
// database, that database's record gains an entry with a hash of the table's definition. If the change is started
// again and the hash has moved on, it has run there already. The entries go once it has run everywhere.
type Change struct {
	// Text tells the change from others.
	Text string
	// Table is "" for a change to a PostgreSQL type or function.
	Table string
}

const changePrefix = "change:"

func (c Change) entry() string {
	return fmt.Sprintf("%s%.16x", changePrefix, sha256.Sum256([]byte(c.Text)))
}

// Begin notes that the change is about to run in a database, unless it finds that it has. Held is the
// transaction or connection that the session has there, or nil.
func (c Change) Begin(ctx context.Context, d *Database, held Querier) (hasRun bool, err error) {
	now, err := c.Definition(ctx, d, held)
	if err != nil {
		return false, err
	}
	var noted [][]string
	err = d.within(ctx, held, func(q Querier) (err error) {
		noted, err = texts(ctx, q, d.bind("SELECT body FROM "+TableName+" WHERE name = ?"), c.entry())
		return err
	})
	if err != nil || len(noted) > 0 {
		return err == nil && noted[0][0] != now, err
	}
	return false, d.exec(ctx, held, insertEntry, c.entry(), format, now)
}

// End removes the note.
func (c Change) End(ctx context.Context, d *Database, held Querier) error {
	return d.exec(ctx, held, "DELETE FROM "+TableName+" WHERE name = ?", c.entry())
}

const (
	postgresTable = `SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull, pg_get_expr(adbin, adrelid))
		FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum WHERE attrelid = to_regclass($1) AND NOT attisdropped
		UNION ALL SELECT concat_ws(' ', indexrelid::regclass, indisunique, indisvalid) FROM pg_index WHERE indrelid = to_regclass($1)
		UNION ALL SELECT concat_ws(' ', conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE conrelid = to_regclass($1)
		UNION ALL SELECT tgname::text FROM pg_trigger WHERE tgrelid = to_regclass($1) AND NOT tgisinternal
		UNION ALL SELECT polname::text FROM pg_policy WHERE polrelid = to_regclass($1)`
	postgresTypes = `SELECT concat_ws(' ', typname, enumlabel) FROM pg_type t LEFT JOIN pg_enum ON enumtypid = t.oid
		WHERE typnamespace = current_schema()::text::regnamespace AND typtype IN ('e', 'd', 'r')
		UNION ALL SELECT proname::text FROM pg_proc WHERE pronamespace = current_schema()::text::regnamespace AND prorettype = 'trigger'::regtype
		UNION ALL SELECT collname::text FROM pg_collation WHERE collnamespace = current_schema()::text::regnamespace
		UNION ALL SELECT extname::text FROM pg_extension`
	mysqlTriggers = "SELECT trigger_name FROM information_schema.triggers WHERE event_object_schema = DATABASE() AND event_object_table = ?"
)

var counterOption = regexp.MustCompile(` AUTO_INCREMENT=\d+`)

// Definition returns a hash of what the change is about, which is the same in shards that have the same.
func (c Change) Definition(ctx context.Context, d *Database, held Querier) (string, error) {
	var rows [][]string
	quoted := d.Dialect.QuoteTable(c.Table)
	_, bare := splitName(c.Table)
	err := d.within(ctx, held, func(q Querier) (err error) {
		switch {
		case d.Dialect == dialect.SQLite:
			rows, err = texts(ctx, q, "SELECT sql FROM sqlite_master WHERE lower(tbl_name) = ?", bare)
		case d.Dialect == dialect.MySQL:
			if rows, err = texts(ctx, q, "SHOW CREATE TABLE "+quoted); err != nil {
				return err
			}
			triggers, err := texts(ctx, q, mysqlTriggers, rows[0][0])
			rows = append(rows, triggers...)
			return err
		case c.Table == "":
			rows, err = texts(ctx, q, postgresTypes)
		default:
			rows, err = texts(ctx, q, postgresTable, quoted)
		}
		return err
	})
	if err != nil && !dialect.IsMissingTable(err) {
		return "", err
	}
	lines := slices.Sorted(slices.Values(slices.Concat(rows...)))
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(counterOption.ReplaceAllString(strings.Join(lines, "\n"), "")))), nil
}

// TableOf returns the table that an index or a trigger of this database belongs to, or "".
func (d *Database) TableOf(ctx context.Context, held Querier, name string) (table string, err error) {
	query := map[dialect.Dialect]string{
		dialect.MySQL:    "SELECT event_object_table FROM information_schema.triggers WHERE trigger_schema = DATABASE() AND LOWER(trigger_name) = ?",
		dialect.Postgres: "SELECT t.relname::text FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid WHERE lower(i.relname) = $1 AND pg_table_is_visible(i.oid)",
		dialect.SQLite:   "SELECT tbl_name FROM sqlite_master WHERE lower(name) = ?",
	}[d.Dialect]
	err = d.within(ctx, held, func(q Querier) error {
		rows, err := texts(ctx, q, query, name)
		if len(rows) > 0 {
			table = rows[0][0]
		}
		return err
	})
	return table, d.Blame(err)
}
