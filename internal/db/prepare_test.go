package db

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestWhichServersCanPrepare(t *testing.T) {
	for _, c := range []struct {
		dialect        Dialect
		settings, want string
	}{
		{SQLite, "", "no two-phase commit"},
		{Postgres, "max_prepared_transactions=0", "restart"},
		{Postgres, "max_prepared_transactions=100", ""},
		{MySQL, "version=8.4.2 log_bin=ON sync_binlog=1 binlog_format=ROW", ""},
		{MySQL, "version=8.0.30-log log_bin=ON sync_binlog=1 binlog_format=MIXED", ""},
		{MySQL, "version=8.0.29 log_bin=ON binlog_format=ROW", "8.0.30"},
		{MySQL, "version=8.0.29 log_bin=OFF binlog_format=STATEMENT", ""},
		{MySQL, "version=9.1.0 log_bin=ON binlog_format=STATEMENT", "ROW"},
		{MySQL, "version=10.11.19-MariaDB log_bin=OFF wsrep_on=OFF", ""},
		{MySQL, "version=10.11.19-MariaDB-log log_bin=ON", "log_bin off"},
		{MySQL, "version=10.11.19-MariaDB log_bin=OFF wsrep_on=ON", "no XA"},
		{MySQL, "version=8.4.6-Vitess", "no XA"},
		{MySQL, "version=8.4.2 innodb_flush_log_at_trx_commit=2", "innodb_flush_log_at_trx_commit = 2"},
		{MySQL, "version=10.11.19-MariaDB innodb_flush_log_at_trx_commit=3 log_bin=OFF sync_binlog=0", ""},
		{MySQL, "version=8.4.2 innodb_flush_log_at_trx_commit=1 log_bin=ON sync_binlog=1000", "sync_binlog = 1000"},
		{MySQL, "version=8.0.39 aurora_version=3.08.0 innodb_flush_log_at_trx_commit=2 log_bin=ON sync_binlog=0", ""},
		{MySQL, "version=8.0.39 aurora_version=3.08.0 innodb_flush_log_at_trx_commit=0", "innodb_flush_log_at_trx_commit = 0"},
		{Postgres, "max_prepared_transactions=100 fsync=off", "fsync = off"},
		{Postgres, "max_prepared_transactions=100 fsync=off neon.timeline_id=a454", ""},
	} {
		values := map[string]string{}
		for setting := range strings.FieldsSeq(c.settings) {
			name, value, _ := strings.Cut(setting, "=")
			values[name] = value
		}
		got := c.dialect.settings(values).CannotPrepare
		must.True(t, (got == "") == (c.want == "") && strings.Contains(got, c.want), "%s %s: got %q, want %q", c.dialect, c.settings, got, c.want)
	}
}
