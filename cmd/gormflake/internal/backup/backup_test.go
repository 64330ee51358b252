package backup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestTheServersOwnProgramIsFound(t *testing.T) {
	var folders []string
	for _, program := range [][2]string{
		{"mysqldump", "mysqldump  Ver 10.19 Distrib 10.11.19-MariaDB, for debian-linux-gnu (x86_64)"},
		{"mysqldump", "mysqldump  Ver 10.13 Distrib 5.7.44, for Linux (x86_64)"},
		{"mysqldump", "mysqldump  Ver 8.4.2 for Linux on x86_64"},
		{"mariadb-dump", "mariadb-dump from 11.4.2-MariaDB, client 10.19 for Linux (x86_64)"},
		{"pg_dump", "pg_dump (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)"},
	} {
		folder := t.TempDir()
		must.OK(t, os.WriteFile(filepath.Join(folder, program[0]), []byte("#!/bin/sh\necho '"+program[1]+"'"), 0o700))
		folders = append(folders, folder)
	}
	t.Setenv("PATH", strings.Join(folders, ":"))
	for server, want := range map[string]int{"8.0.36": 2, "8.4.5-log": 2, "10.6.1-MariaDB": 0, "11.4.9-MariaDB-ubu2404": 3, "PostgreSQL 13.2 on x86_64, gcc 12.2.0": 4} {
		must.Equal(t, filepath.Dir(must.Get(findProgram(t.Context(), parseRelease(server)))(t)), folders[want])
	}
	must.Fail(t, must.Err(findProgram(t.Context(), parseRelease("9.1.0"))), "no mysqldump of MySQL 9.1 or later", "that of MariaDB 10.11", "that of MySQL 5.7")
	must.Fail(t, must.Err(findProgram(t.Context(), parseRelease("PostgreSQL 18beta1"))), "no pg_dump of PostgreSQL 18", "that of PostgreSQL 15")
}

func TestMySQLSettingsCarryOver(t *testing.T) {
	t.Setenv("SSL_CERT_FILE", os.DevNull)
	for address, want := range map[string][2]string{
		"u:secret@unix(/run/my.sock)/app":          {"--socket=/run/my.sock", "--skip-ssl"},
		"u:secret@tcp([::1]:7)/app?tls=false":      {"--ssl-mode=DISABLED", "--host=::1 --port=7 --skip-ssl"},
		"u:secret@tcp(db)/app?tls=preferred":       {"--ssl-mode=PREFERRED", "--ssl --skip-ssl-verify"},
		"mysql://u:secret@db/a?ssl-mode=REQUIRED":  {"--ssl-mode=REQUIRED", "--ssl --skip-ssl-verify"},
		"mysql://u:secret@db/a?ssl-mode=VERIFY_CA": {"--ssl-ca=/dev/null --ssl-mode=VERIFY_CA", "--ssl --ssl-verify"},
		"u:secret@tcp(db)/app?tls=true":            {"--ssl-ca=/dev/null --ssl-mode=VERIFY_IDENTITY", "--ssl-ca=/dev/null --ssl --ssl-verify"},
	} {
		for i, k := range []kind{mySQL, mariaDB} {
			args := strings.Join(must.Get(mysqlArgs(must.Get(dsn.MySQL(address))(t), k))(t), " ")
			must.Contain(t, args, want[i])
			must.True(t, !strings.Contains(args, "secret"), "%s", args)
		}
	}
}

func TestPostgresSettingsCarryOver(t *testing.T) {
	t.Setenv("SSL_CERT_FILE", os.DevNull)
	for address, want := range map[string]string{
		"postgres://u:s%27%20t@a:1,b:2/app?search_path=x&default_query_exec_mode=exec": "host='a,b' port='1,2' user='u' dbname='app' connect_timeout='30'",
		"postgres://u@a/app?password=s%27+t&sslmode=verify-full":                       "host='a' port='5432' user='u' dbname='app' connect_timeout='30' sslmode='verify-full' sslrootcert='/dev/null'",
		`host=/run/pg user=u password='s\' t' dbname='a\'b' sslmode = disable role=r`:  `host='/run/pg' port='5432' user='u' dbname='a\'b' connect_timeout='30' sslmode='disable' options=' -c role=r'`,
	} {
		connection, password, err := postgresConnection(address)
		must.OK(t, err)
		must.Equal(t, []string{connection, password}, []string{want, "s' t"})
	}
	_, _, err := postgresConnection("host=a sslpassword=secret")
	must.Fail(t, err, "sslpassword", "service")
}

func TestOnlyAStatementLosesTheDatabasesName(t *testing.T) {
	const named = "ALTER DATABASE `app` CHARACTER SET latin1 ;\n"
	value := strings.Repeat("x", 1<<16) + named
	var out strings.Builder
	must.OK(t, copyUnnamed(&out, strings.NewReader(value+named+"end"), "app"))
	must.True(t, out.String() == value+"ALTER DATABASE CHARACTER SET latin1 ;\nend", "it ends in %q", out.String()[1<<16:])
}
