package dsn

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/must"
)

func TestMySQL(t *testing.T) {
	for text, want := range map[string]string{
		"u:p@ss/w@tcp(h:1)/db?tls=false":    "u|p@ss/w|h:1|db",
		"u@unix(/run/m.sock)/db":            "u||/run/m.sock|db",
		"mysql://u:p%40ss%2Fw@h/my%20db":    "u|p@ss/w|h:3306|my db",
		"mariadb://u@[::1]:7/db?timeout=1s": "u||[::1]:7|db",
	} {
		c := must.Get(MySQL(text))(t)
		must.Equal(t, strings.Join([]string{c.User, c.Passwd, c.Addr, c.DBName}, "|"), want)
	}
}

func FuzzErrorsHideThePassword(f *testing.F) {
	for _, form := range []string{"u:%s@h/db", "u:%s/db", "mysql://u:%s@h:x/db", "mysql://u:1/%s@h/db", "u:%s@tcp(h", "u:%s@tcp(h)/db?strict=1", "postgres://u:%s@h/db"} {
		f.Add(form)
	}
	f.Fuzz(func(t *testing.T, form string) {
		if _, err := MySQL(strings.Replace(form, "%s", "hunter2", 1)); err != nil {
			must.True(t, !strings.Contains(err.Error(), "hunter2"), "%v", err)
		}
	})
}
