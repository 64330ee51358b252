package dsn

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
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

// The test server's certificate is signed by nobody that the system trusts.
func TestSSLMode(t *testing.T) {
	address := must.Get(MySQL(testdb.Address(t, "mysql")))(t).Addr
	encrypted := func(options string) (bool, error) {
		config, err := MySQL("mysql://root@" + address + "/?" + options)
		if err != nil {
			return false, err
		}
		db := sql.OpenDB(must.Get(mysql.NewConnector(config))(t))
		defer db.Close()
		var name, cipher string
		err = db.QueryRow("SHOW SESSION STATUS LIKE 'Ssl_cipher'").Scan(&name, &cipher)
		return cipher != "", err
	}
	for options, want := range map[string]bool{"ssl-mode=REQUIRED": true, "sslMode=preferred": true, "ssl_mode=DISABLED": false} {
		must.Equal(t, must.Get(encrypted(options))(t), want)
	}
	for options, cause := range map[string]string{
		"ssl-mode=VERIFY_CA": "unknown authority", "ssl-mode=VERIFY_IDENTITY": "certificate", "ssl-mode=yes": "not one of DISABLED",
		"ssl-mode=REQUIRED&tls=false": "twice", "ssl-ca=ca.pem": "SSL_CERT_FILE", "connect-timeout=5": "hyphen",
	} {
		must.Fail(t, must.Err(encrypted(options)), cause)
	}
}

func TestOtherDatabasesAreNamed(t *testing.T) {
	for _, text := range []string{"app.db", "./app", "/var/lib/app/data", "file:app?mode=ro", "data/app.sqlite3?_fk=1", "sqlite:///app", ":memory:", `C:\data\app.db`} {
		must.Fail(t, must.Err(MySQL(text)), "no SQLite driver")
	}
	for _, text := range []string{"host=h dbname=app password=hunter2", "user = app", "postgres://h/app"} {
		must.Fail(t, must.Err(MySQL(text)), "PostgreSQL's")
	}
	for _, text := range []string{"/app", "file:pw@tcp(h)/app.db", "u:a=b@/app", "/app?tls=true&loc=Europe%2FParis"} {
		must.Get(MySQL(text))(t)
	}
}

func TestTabletFlags(t *testing.T) {
	for text, want := range map[string]string{
		"mysql://admin:hunter2@db0/shop":              "--db-host=db0 --db-port=3306",
		"admin:hunter2@tcp([::1]:3307)/shop?tls=true": "--db-host=::1 --db-port=3307 --db-ssl-mode=verify_identity",
		"mysql://db0/shop?ssl-mode=VERIFY_CA":         "--db-host=db0 --db-port=3306 --db-ssl-mode=verify_ca",
		"mysql://db0/shop?ssl-mode=REQUIRED":          "--db-host=db0 --db-port=3306 --db-ssl-mode=required",
		"admin@unix(/run/shop.sock)/shop":             "--db-socket=/run/shop.sock",
	} {
		must.Equal(t, strings.Join(must.Get(TabletFlags(text))(t), " "), want)
	}
}
