package db

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Settings are those of a server that matter to a transaction which spans databases.
type Settings struct {
	// CannotPrepare says why it cannot take part in a two-phase commit, and what would change that. It is "" if it can.
	CannotPrepare string
	// NeverPrepares is true if no process can have prepared a transaction there. One may have that started before flushing was turned off.
	NeverPrepares bool
	// ReadsLock is true if a plain read in a transaction locks its rows by default.
	ReadsLock bool
	// RollsBackOnTimeout is true if MySQL undoes the whole transaction when a wait for a row runs out.
	RollsBackOnTimeout bool
	// NoAutocommit is true if a statement leaves its MySQL session in a transaction.
	NoAutocommit bool
}

// ReadSettings asks a server.
func (d Dialect) ReadSettings(ctx context.Context, q Querier) (Settings, error) {
	query := map[Dialect]string{
		MySQL: `SHOW VARIABLES WHERE Variable_name IN ('version', 'version_comment', 'aurora_version', 'log_bin', 'binlog_format', 'sync_binlog', 'wsrep_on',
			'innodb_flush_log_at_trx_commit', 'transaction_isolation', 'tx_isolation', 'innodb_rollback_on_timeout', 'autocommit')`,
		Postgres: `SELECT name, setting FROM pg_settings WHERE name IN ('max_prepared_transactions', 'fsync', 'neon.timeline_id')
			UNION ALL SELECT 'aurora_version', proname FROM pg_proc WHERE proname = 'aurora_version'`,
	}[d]
	values := map[string]string{}
	if query != "" {
		if err := EachText(ctx, q, func(row []string) { values[row[0]] = row[1] }, query); err != nil {
			return Settings{}, err
		}
	}
	return d.settings(values), nil
}

func (d Dialect) settings(values map[string]string) Settings {
	return Settings{
		CannotPrepare:      cmp.Or(d.cannotPrepare(values), losesCommits(values)),
		NeverPrepares:      d.cannotPrepare(values) != "",
		ReadsLock:          values["transaction_isolation"] == "SERIALIZABLE" || values["tx_isolation"] == "SERIALIZABLE",
		RollsBackOnTimeout: values["innodb_rollback_on_timeout"] == "ON",
		NoAutocommit:       values["autocommit"] == "OFF",
	}
}

func (d Dialect) cannotPrepare(values map[string]string) string {
	var version [3]int
	_, _ = fmt.Sscanf(values["version"], "%d.%d.%d", &version[0], &version[1], &version[2]) // one that cannot be read counts as old
	product, logs := strings.ToLower(values["version"]+" "+values["version_comment"]), values["log_bin"] == "ON"
	switch {
	case d == SQLite:
		return "SQLite has no two-phase commit. Use MySQL or PostgreSQL"
	case values["max_prepared_transactions"] == "0":
		return "PostgreSQL has max_prepared_transactions = 0. Set it to max_connections, on the standbys first, and restart the server"
	case d == Postgres:
		return ""
	case values["wsrep_on"] == "ON" || IsVitess(values["version"], values["version_comment"]) || strings.Contains(product, "tidb"):
		return "the server has no XA transactions. Connect to a plain MySQL server"
	case logs && strings.Contains(product, "mariadb"):
		return "MariaDB has a binary log, in which a crash can repeat an XA transaction and so stop the replicas. Turn log_bin off, or use MySQL"
	case logs && slices.Compare(version[:], []int{8, 0, 30}) < 0:
		return "MySQL is older than 8.0.30, and a crash can put its XA transactions out of step with its binary log. Upgrade it"
	case logs && values["binlog_format"] == "STATEMENT":
		return "MySQL has binlog_format = STATEMENT, under which XA transactions can deadlock a replica. Set it to ROW"
	}
	return ""
}

// losesCommits says why a crash can take away a commit or a prepare that the server has acknowledged, and what would change that.
// Aurora and Neon keep their log in a storage service, whatever most of these settings say.
func losesCommits(values map[string]string) string {
	const loses = ", so a crash can lose its part of a committed transaction. "
	elsewhere := values["aurora_version"] != "" || values["neon.timeline_id"] != ""
	switch flush, binlog := values["innodb_flush_log_at_trx_commit"], values["sync_binlog"]; {
	case flush == "0" || flush == "2" && !elsewhere: // MariaDB's 3 flushes too
		return "the server has innodb_flush_log_at_trx_commit = " + flush + loses + "Set it to 1, and with a binary log sync_binlog too, which takes no restart"
	case elsewhere:
	case values["log_bin"] == "ON" && binlog != "1": // recovery rolls back what the binary log lacks
		return "MySQL has sync_binlog = " + binlog + loses + "Set it to 1, which takes no restart"
	case values["fsync"] == "off":
		return "PostgreSQL has fsync = off" + loses + "Turn it on"
	}
	return ""
}

// IsNoSuchBranch reports whether a prepared transaction was not there to be finished, or was busy.
func IsNoSuchBranch(err error) bool {
	return kind{[]int{1397, 1402}, []string{"42704", "55000"}, nil}.matches(err)
}

// IsOutOfBranches reports whether PostgreSQL has as many prepared transactions as it may.
func IsOutOfBranches(err error) bool { return sqlState(err) == "53200" }

// CannotBePrepared reports whether a server has refused a two-phase commit for what the transaction has done.
func CannotBePrepared(err error) bool {
	return kind{[]int{1399, 4091}, []string{"0A000"}, nil}.matches(err)
}

const (
	// LockLimit is how long a statement waits for a lock under LimitLockWaits. MySQL takes nothing shorter.
	LockLimit = time.Second
	// IdleLimit is how long a server waits for its client under LimitCommit.
	IdleLimit = 3 * time.Second

	// FlushCommit makes PostgreSQL's transaction outlast a crash once its commit has been answered.
	FlushCommit = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
)

// LimitLockWaits returns the statement that bounds a transaction's waits for rows. Restore undoes it, where it would outlast the
// transaction. SQLite has neither, and keeps to its busy timeout.
func (d Dialect) LimitLockWaits() (limit, restore string) {
	switch d {
	case MySQL:
		return "SET @gormflake_lock_wait = @@innodb_lock_wait_timeout, innodb_lock_wait_timeout = 1", "SET innodb_lock_wait_timeout = @gormflake_lock_wait"
	case Postgres:
		return "SELECT set_config('lock_timeout', '1s', true) WHERE current_setting('lock_timeout')::interval NOT BETWEEN '1ms' AND '1s'", ""
	}
	return "", ""
}

// LimitCommit is like LimitLockWaits for the start of a two-phase commit. It has the server end the session of a client that
// stops halfway, which frees its rows. On PostgreSQL it also bounds the waits of deferred constraints.
func (d Dialect) LimitCommit() (limit, restore string) {
	if d == MySQL {
		return "SET @gormflake_idle = @@wait_timeout, wait_timeout = 3", "SET wait_timeout = @gormflake_idle"
	}
	return "SET LOCAL idle_in_transaction_session_timeout = '3s'; SET LOCAL lock_timeout = '1s'", ""
}
