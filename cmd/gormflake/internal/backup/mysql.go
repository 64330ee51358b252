package backup

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

// A mysqlDumper runs mysqldump or mariadb-dump, which cannot be given a snapshot and has to take its own during the hold. It is
// started earlier, and waits for its file of options. That is a pipe, which also keeps the password off the disk.
type mysqlDumper struct {
	pool     *sql.DB
	database string
	program  string
	args     []string
	options  string
}

func (r *run) newMySQLDumper(ctx context.Context, d *cluster.Database, k kind, program, address string) (*mysqlDumper, error) {
	config, err := dsn.MySQL(address)
	if err != nil {
		return nil, err
	} else if config.DBName == "" {
		return nil, errors.New("its DSN names no database")
	}
	args, err := mysqlArgs(config, k)
	if err != nil {
		return nil, err
	}
	if err := checkGrants(ctx, d.Pool, config.DBName); err != nil {
		return nil, err
	}
	tables, err := db.Texts(ctx, d.Pool, "SELECT table_name, table_type, engine FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1"+db.NoLimit)
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		if name, engine := table[0], table[2]; table[1] == "VIEW" {
			if schema.IsBrokenView(ctx, d.Pool, name) {
				args = append(args, "--ignore-table="+config.DBName+"."+name)
				r.note("The view %q of database %s is left out. It uses something that is no longer there, so no restore could create it.", name, r.nameOf(d))
			}
		} else if engine != "InnoDB" {
			r.note("The table %q of database %s has the engine %s, which has no snapshots. Its rows are from a later moment.", name, r.nameOf(d), engine)
		}
	}
	escaped := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(config.Passwd)
	return &mysqlDumper{d.Pool, config.DBName, program, append(args, "--", config.DBName), "[client]\npassword=\"" + escaped + "\"\n"}, nil
}

// checkGrants refuses an account from which a server hides things, since the dump would leave those out and succeed.
func checkGrants(ctx context.Context, pool *sql.DB, database string) error {
	grants, err := schema.ReadGrants(ctx, pool)
	if err != nil {
		return err
	}
	whole := schema.Name{Schema: database}
	for _, privilege := range []string{"SELECT", "SHOW VIEW", "TRIGGER", "EVENT"} {
		if !grants.Allow(privilege, whole) {
			return fmt.Errorf("the account lacks %s on the whole database. A dump needs SELECT, SHOW VIEW, TRIGGER and EVENT", privilege)
		}
	}
	// With EXECUTE it sees that there are routines, and the dump fails if it cannot read one.
	if !grants.Allow("EXECUTE", whole) && !grants.Allow("SHOW_ROUTINE", schema.Name{}) && !grants.Allow("SELECT", schema.Name{Schema: "mysql", Table: "proc"}) {
		return errors.New("the account cannot see the database's routines. Grant it SHOW_ROUTINE on MySQL, or SELECT on mysql.proc on MariaDB")
	}
	return nil
}

func mysqlArgs(config *mysql.Config, k kind) ([]string, error) {
	args := []string{
		"--defaults-file=/dev/stdin", "--user=" + config.User, "--verbose", "--single-transaction", "--routines", "--events", "--triggers",
		"--hex-blob", "--default-character-set=utf8mb4", "--max-allowed-packet=1G", "--no-tablespaces",
		"--skip-add-drop-table", // so that a load into a database that is in use stops at its first table
	}
	if host, port, _ := net.SplitHostPort(config.Addr); config.Net == "unix" {
		args = append(args, "--protocol=SOCKET", "--socket="+config.Addr)
	} else {
		args = append(args, "--protocol=TCP", "--host="+cmp.Or(host, "127.0.0.1"), "--port="+port)
	}
	if k == mySQL {
		args = append(args, "--set-gtid-purged=OFF", "--column-statistics=0", "--get-server-public-key")
		if config.AllowCleartextPasswords {
			args = append(args, "--enable-cleartext-plugin")
		}
	}
	mode, mariaDBs := "VERIFY_IDENTITY", []string{"--ssl", "--ssl-verify-server-cert"}
	switch tls := config.TLS; {
	case tls != nil && tls.VerifyConnection != nil:
		mode = "VERIFY_CA" // MariaDB's program checks the host too, or nothing
	case tls == nil && config.TLSConfig != "preferred" && config.TLSConfig != "skip-verify" && config.TLSConfig != "true":
		mode, mariaDBs = "DISABLED", []string{"--skip-ssl"}
	case config.TLSConfig == "preferred":
		mode, mariaDBs = "PREFERRED", []string{"--ssl", "--skip-ssl-verify-server-cert"}
	case config.TLSConfig == "skip-verify":
		mode, mariaDBs = "REQUIRED", []string{"--ssl", "--skip-ssl-verify-server-cert"}
	}
	if strings.HasPrefix(mode, "VERIFY") {
		file, err := authorities()
		if err != nil {
			return nil, err
		}
		args = append(args, "--ssl-ca="+file)
	}
	if k == mariaDB {
		return append(args, mariaDBs...), nil
	}
	return append(args, "--ssl-mode="+mode), nil
}

// padding is more than a pipe holds. So once it has been written, the program has loaded and is reading its options.
var padding = strings.Repeat(strings.Repeat("#", 255)+"\n", 300)

func (m *mysqlDumper) start(ctx context.Context) (job, error) {
	before, err := schema.Outline(ctx, m.pool)
	if err != nil {
		return job{}, err
	}
	cmd := command(ctx, m.program, m.args, "MYSQL_", "MARIADB_")
	cmd.Env = append(cmd.Env, "MYSQL_TEST_LOGIN_FILE="+os.DevNull+"/none") // ~/.mylogin.cnf would override the password
	// Start reports a failure of these.
	options, _ := cmd.StdinPipe()
	dump, _ := cmd.StdoutPipe()
	progress, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		return job{}, err
	}
	context.AfterFunc(ctx, func() { _, _, _ = options.Close(), dump.Close(), progress.Close() }) // a wrapper's child may have them open
	var said string
	hasSnapshot, silent := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(silent)
		said = follow(progress, sync.OnceFunc(func() { close(hasSnapshot) }))
	}()
	wait := sync.OnceValue(func() error {
		<-silent
		return failure(m.program, cmd.Wait(), said)
	})
	_, _ = io.WriteString(options, padding) // take reports a program that has died
	take := func(held context.Context) error {
		_, _ = io.WriteString(options, m.options)
		_ = options.Close()
		select {
		case <-hasSnapshot:
		case <-silent:
		case <-held.Done():
			return errors.New("its dump has not begun in time")
		}
		select {
		case <-hasSnapshot: // a small dump may have ended by now
			return nil
		default:
			return cmp.Or(wait(), fmt.Errorf("%s has not said when it took its snapshot", m.program))
		}
	}
	write := func(w io.Writer) error {
		if err := copyUnnamed(w, dump, m.database); err != nil {
			return err
		} else if err := wait(); err != nil {
			return err
		}
		after, err := schema.Outline(ctx, m.pool)
		if err == nil && after != before {
			return errChanged
		}
		return err
	}
	return job{take, write, func() { _ = wait() }}, nil
}

// copyUnnamed takes the database's name out of the statements that set its collation around an older routine or trigger. Loaded
// under another name, they would change the original.
func copyUnnamed(w io.Writer, dump io.Reader, database string) error {
	named := []byte("ALTER DATABASE " + db.MySQL.Quote(database) + " CHARACTER SET ")
	in, out := bufio.NewReaderSize(dump, 1<<16), bufio.NewWriterSize(w, 1<<16)
	for startsLine := true; ; {
		piece, err := in.ReadSlice('\n')
		if rest, found := bytes.CutPrefix(piece, named); found && startsLine {
			piece = append([]byte("ALTER DATABASE CHARACTER SET "), rest...)
		}
		if _, err := out.Write(piece); err != nil {
			return err
		}
		if startsLine = err == nil; errors.Is(err, io.EOF) {
			return out.Flush()
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// follow reads what a dump program says under --verbose, and returns the part that is no progress.
func follow(progress io.Reader, hasSnapshot func()) (said string) {
	for lines := bufio.NewReader(progress); ; {
		line, err := lines.ReadString('\n')
		if strings.HasPrefix(line, "-- Setting savepoint") || strings.HasPrefix(line, "-- Retrieving table structure") {
			hasSnapshot()
		} else if !strings.HasPrefix(line, "--") && len(said) < 1000 {
			said += line
		}
		if err != nil {
			return said
		}
	}
}
