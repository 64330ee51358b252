// Package dsn reads the addresses of databases that the command line takes. Its errors never quote them,
// since they may hold a password.
package dsn

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

var (
	keywords = regexp.MustCompile(`^\s*[a-z_]+\s*=`)
	// A MySQL DSN has a slash before its database, and something of its own before that.
	sqlite = regexp.MustCompile(`(?i)^(sqlite3?:|file:[^@]*$|:memory:|\.\.?/|/[^/?]+/)|^[^@()=]*\.(db|db3|sqlite|sqlite3)(\?|$)`)
)

// IsKeywords reports whether a DSN is in PostgreSQL's form, host=... dbname=...
func IsKeywords(text string) bool {
	return keywords.MatchString(text) && !strings.Contains(text, "@tcp(")
}

// MySQL parses the driver's form, user:password@tcp(host:port)/database, or a mysql:// URL.
func MySQL(text string) (config *mysql.Config, err error) {
	defer func() {
		if recover() != nil { // the driver panics on the option "strict"
			config, err = nil, errors.New("the DSN has an option that the MySQL driver does not take")
		}
	}()
	switch scheme, _, _ := strings.Cut(text, "://"); {
	case sqlite.MatchString(text):
		return nil, errors.New("the DSN looks like a SQLite file, and this command has no SQLite driver, which would need cgo. " +
			"From Go, package reshard moves SQLite files, gormflake.Repair verifies them, and snowflake.Holders lists their leases")
	case IsKeywords(text) || scheme == "postgres" || scheme == "postgresql":
		return nil, errors.New("the DSN is PostgreSQL's, and this needs MySQL or MariaDB")
	}
	var user *url.Userinfo
	if scheme, _, _ := strings.Cut(text, "://"); scheme == "mysql" || scheme == "mariadb" {
		u, err := url.Parse(text)
		// An unescaped / or ? ends the password early, and the rest would be taken for a name and shown.
		if err != nil || u.Fragment != "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
			return nil, errors.New("the DSN is not a valid URL: write mysql://user:password@host:port/database, with special characters percent-encoded")
		}
		address := net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "3306"))
		text, user = "tcp("+address+")/"+url.PathEscape(strings.TrimPrefix(u.Path, "/"))+"?"+u.RawQuery, u.User
	}
	config, err = mysql.ParseDSN(text)
	if err != nil || config.Net != "tcp" && config.Net != "tcp4" && config.Net != "tcp6" && config.Net != "unix" || strings.Contains(config.DBName, "@tcp(") {
		return nil, errors.New("the DSN is not valid: write user:password@tcp(host:port)/database or mysql://user:password@host:port/database, and check its options")
	}
	if err := applySSLMode(config); err != nil {
		return nil, err
	}
	// The driver would send an option that it does not know as a SET, whose error quotes it.
	for option := range config.Params {
		if slices.Contains([]string{"user", "password", "passwd", "pwd"}, strings.ToLower(option)) {
			return nil, errors.New("the DSN has its user or password as an option: write them as user:password@ before the host")
		}
		if strings.Contains(option, "-") {
			return nil, errors.New("the DSN has an option with a hyphen, and of those only ssl-mode is known: use the Go driver's options, such as timeout=5s")
		}
	}
	if user != nil {
		config.User = user.Username()
		config.Passwd, _ = user.Password()
	}
	config.Timeout = cmp.Or(config.Timeout, 10*time.Second)
	config.Logger = new(mysql.NopLogger)
	return config, nil
}
