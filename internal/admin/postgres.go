package admin

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

// postgres serves PostgreSQL.
type postgres struct{ conn *Conn }

func (p postgres) prepare(ctx context.Context, oldest Versions) error {
	c, version := p.conn, 0
	if err := c.QueryRowContext(ctx, "SELECT current_setting('server_version_num')::int").Scan(&version); err != nil {
		return err
	}
	if err := checkPostgres(version, oldest); err != nil {
		return err
	}
	// With these, a value's text is exact and the same on every server. Without row security a policy is an error, not a filter.
	err := c.Exec(ctx, `SET extra_float_digits = 3; SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET TimeZone = 'UTC'; SET bytea_output = hex;
		SET lc_monetary = 'C'; SET xmloption = content; SET array_nulls = on; SET standard_conforming_strings = on; SET client_encoding = 'UTF8';
		SET row_security = off; SET check_function_bodies = off; SET default_transaction_isolation = 'read committed'; SET quote_all_identifiers = off;
		SET statement_timeout = 0; SET lock_timeout = 0; SET jit = off;
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
		SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'`)
	if err == nil {
		err = c.QueryRowContext(ctx, "SELECT COALESCE(current_schema(), '')").Scan(&c.Database)
	}
	if err == nil && c.Database == "" {
		err = errors.New("no schema of its search path exists")
	}
	return err
}

func (p postgres) close() { p.conn.discard() }

func (postgres) snapshot() string { return "BEGIN ISOLATION LEVEL REPEATABLE READ" }

// lockClass keeps the named locks apart from the application's. It spells "gfmv".
const lockClass = 0x67666d76

func (p postgres) lockNumber(name string) uint32 {
	return crc32.ChecksumIEEE([]byte(p.conn.Database+" "+name)) >> 1
}

func (p postgres) tryLock(ctx context.Context, name string) (bool, error) {
	locked, err := p.conn.isTrue(ctx, fmt.Sprintf("SELECT pg_try_advisory_lock(%d, %d)", lockClass, p.lockNumber(name)))
	if locked || err != nil {
		return locked, err
	}
	return false, p.endSilentHolder(ctx, name)
}

// holders is the rows of pg_locks for a named lock.
func (p postgres) holders(name string) string {
	return fmt.Sprintf("pg_locks WHERE locktype = 'advisory' AND classid = %d AND objid = %d AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
		lockClass, p.lockNumber(name))
}

func (p postgres) isLocked(ctx context.Context, name string) (bool, error) {
	return p.conn.isTrue(ctx, "SELECT COUNT(*) > 0 FROM "+p.holders(name))
}

// awaitsClient is the condition in pg_stat_activity that a session waits for its client, in a state that has lasted for some time.
// The server has no limit on that in the middle of a COPY, nor before version 14 outside a transaction.
func awaitsClient(since time.Duration) string {
	return fmt.Sprintf("(wait_event = 'ClientRead' AND state_change < clock_timestamp() - interval '%d ms')", since.Milliseconds())
}

// endSilentHolder ends such a session if it has a named lock, and the account may.
func (p postgres) endSilentHolder(ctx context.Context, name string) error {
	err := p.conn.Exec(ctx, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE "+awaitsClient(silenceLimit)+" AND pid IN (SELECT pid FROM "+p.holders(name)+")")
	if db.IsDenied(err) {
		return nil
	}
	return err
}

// briefly makes no application a deadlock's victim, as long as the wait is shorter than deadlock_timeout.
func (p postgres) briefly(ctx context.Context, wait time.Duration, statements []string) error {
	return p.conn.Transact(ctx, func() error {
		return p.conn.Exec(ctx, LocalTimeout("lock_timeout", wait)+"; "+strings.Join(statements, "; "))
	})
}

// LocalTimeout returns the statements that set one of PostgreSQL's timeouts for the rest of a transaction, and end that
// transaction if it is silent for IdleLimit.
func LocalTimeout(setting string, limit time.Duration) string {
	return fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d; SET LOCAL %s = %d", IdleLimit.Milliseconds(), setting, limit.Milliseconds())
}
