package engine

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// postgres serves PostgreSQL. A database is the first schema of its connection's search path.
type postgres struct {
	link     Link
	schema   string
	attempts int // at Hold
}

var pgQuote = db.Postgres.Quote

func standardString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// here is the OID of the database's schema.
const here = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"

func openPostgres(ctx context.Context, l Link) (*postgres, error) {
	var version int
	if err := l.Conn.QueryRowContext(ctx, "SELECT current_setting('server_version_num')::int").Scan(&version); err != nil {
		return nil, err
	}
	if err := checkPostgresVersion(version); err != nil {
		return nil, err
	}
	// With these, a value's text is exact and the same on every server. Without row security a policy is an error, not a filter.
	err := l.Exec(ctx, `SET extra_float_digits = 3; SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET TimeZone = 'UTC'; SET bytea_output = hex;
		SET lc_monetary = 'C'; SET xmloption = content; SET array_nulls = on; SET standard_conforming_strings = on; SET client_encoding = 'UTF8';
		SET row_security = off; SET check_function_bodies = off; SET default_transaction_isolation = 'read committed'; SET quote_all_identifiers = off;
		SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET jit = off;
		SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('idle_session_timeout', 'transaction_timeout')`)
	if err != nil {
		return nil, err
	}
	names, err := l.Column(ctx, "SELECT current_schema()")
	if err == nil && names[0] == "" {
		err = errors.New("no schema of its search path exists")
	}
	if err != nil {
		return nil, err
	}
	return &postgres{link: l, schema: names[0]}, nil
}

func (e *postgres) Close() { db.Discard(e.link.Conn) }

func (e *postgres) isTrue(ctx context.Context, query string, args ...any) (answer bool, err error) {
	err = e.link.Conn.QueryRowContext(ctx, query, args...).Scan(&answer)
	return answer, err
}

func (e *postgres) lockNumber(name string) uint32 {
	return crc32.ChecksumIEEE([]byte(e.schema+" "+name)) >> 1
}

// lockClass keeps the named locks apart from the application's. It spells "gfmv".
const lockClass = 0x67666d76

func (e *postgres) Claim(ctx context.Context, name string) (bool, error) {
	return e.isTrue(ctx, fmt.Sprintf("SELECT pg_try_advisory_lock(%d, %d)", lockClass, e.lockNumber(name)))
}

func (e *postgres) IsClaimed(ctx context.Context, name string) (bool, error) {
	return e.isTrue(ctx, fmt.Sprintf(`SELECT COUNT(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND classid = %d AND objid = %d
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, lockClass, e.lockNumber(name)))
}

func (e *postgres) Lacks(ctx context.Context, s *Schema, source bool) (missing []string, err error) {
	if may, err := e.isTrue(ctx, "SELECT has_schema_privilege(current_schema(), 'CREATE')"); err != nil {
		return nil, err
	} else if !may {
		missing = append(missing, "CREATE ON SCHEMA "+pgQuote(e.schema))
	}
	if source {
		err = e.link.read(ctx, reading{`SELECT relname, relowner::regrole FROM pg_class WHERE relnamespace = ` + here + ` AND NOT pg_has_role(relowner, 'USAGE') ORDER BY 1`, func(row []string) {
			if role := "the role " + row[1] + ", which owns the tables"; (s.Table(row[0]) != nil || row[0] == placement.TableName) && !slices.Contains(missing, role) {
				missing = append(missing, role)
			}
		}})
		return missing, err
	}
	err = e.link.Transact(ctx, func() error { return e.link.Exec(ctx, "SET LOCAL session_replication_role = replica") })
	if db.IsDenied(err) {
		return append(missing, "SET ON PARAMETER session_replication_role"), nil
	}
	return missing, err
}

func (e *postgres) Load(ctx context.Context) error {
	return e.link.Exec(ctx, "SET session_replication_role = replica")
}

func (e *postgres) Snapshot(ctx context.Context) error {
	return e.link.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ")
}

func (e *postgres) Storage(ctx context.Context, s *Schema) (string, error) {
	var files []string
	for _, t := range s.Tables {
		files = append(files, "pg_relation_filenode("+standardString(pgQuote(t.Name))+")")
	}
	found, err := e.link.Column(ctx, "SELECT ARRAY["+strings.Join(files, ", ")+"]::text")
	return strings.Join(found, ""), err
}

// briefly runs statements in one transaction. A wait is shorter than deadlock_timeout, so no application is made a victim.
func (e *postgres) briefly(ctx context.Context, wait time.Duration, statements ...string) error {
	return asLocked(e.link.Transact(ctx, func() error { return e.link.Exec(ctx, limit("lock_timeout", wait)+strings.Join(statements, "; ")) }))
}

// limit returns the start of a list of statements, which bounds a kind of wait for the rest of the transaction.
func limit(setting string, wait time.Duration) string {
	return fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d; SET LOCAL %s = %d; ", idleLimit.Milliseconds(), setting, wait.Milliseconds())
}

// outwaitVacuum returns the statements that take tables from autovacuum, which gives way only to a longer wait than
// applications should have. This lock does not hold them up.
func outwaitVacuum(tables string, wait time.Duration) string {
	return limit("lock_timeout", idleLimit) + "LOCK TABLE " + tables + " IN SHARE UPDATE EXCLUSIVE MODE; " + strings.TrimSuffix(limit("lock_timeout", wait), "; ")
}

func asLocked(err error) error {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) && slices.Contains([]string{"55P03", "57014", "40P01"}, coded.SQLState()) {
		return fmt.Errorf("%w: %w", ErrLocked, err)
	}
	return err
}

// kinds returns the relkind for each name in the database.
func (e *postgres) kinds(ctx context.Context) (map[string]string, error) {
	kinds := map[string]string{}
	err := e.link.read(ctx, reading{"SELECT relname, relkind::text FROM pg_class WHERE relkind IN ('r', 'p', 'v') AND relnamespace = " + here, func(row []string) { kinds[row[0]] = row[1] }})
	return kinds, err
}
