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
		{MySQL, "version=8.4.2 log_bin=ON binlog_format=ROW", ""},
		{MySQL, "version=8.0.30-log log_bin=ON binlog_format=MIXED", ""},
		{MySQL, "version=8.0.29 log_bin=ON binlog_format=ROW", "8.0.30"},
		{MySQL, "version=8.0.29 log_bin=OFF binlog_format=STATEMENT", ""},
		{MySQL, "version=9.1.0 log_bin=ON binlog_format=STATEMENT", "ROW"},
		{MySQL, "version=10.11.19-MariaDB log_bin=OFF wsrep_on=OFF", ""},
		{MySQL, "version=10.11.19-MariaDB-log log_bin=ON", "log_bin off"},
		{MySQL, "version=10.11.19-MariaDB log_bin=OFF wsrep_on=ON", "no XA"},
		{MySQL, "version=8.4.6-Vitess", "no XA"},
	} {
		values := map[string]string{}
		for setting := range strings.FieldsSeq(c.settings) {
			name, value, _ := strings.Cut(setting, "=")
			values[name] = value
		}
		got := c.dialect.cannotPrepare(values)
		must.True(t, (got == "") == (c.want == "") && strings.Contains(got, c.want), "%s %s: got %q, want %q", c.dialect, c.settings, got, c.want)
	}
}
