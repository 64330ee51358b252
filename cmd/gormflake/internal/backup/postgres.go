package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/db"
)

// postgresAtOnce is how many pg_dumps run at a time.
const postgresAtOnce = 8

// A postgresDumper exports a snapshot during the hold, and later gives it to pg_dump.
type postgresDumper struct {
	pool    *sql.DB
	program string
	slots   chan struct{}
	// connection has no password, since it is an argument.
	connection, password string

	server, database, schema string
	// alone is true if only that schema is dumped. Otherwise all are, but for the others.
	alone  bool
	others []string
}

func (p *postgresDumper) prepare(ctx context.Context, address string) (err error) {
	if p.connection, p.password, err = postgresConnection(address); err != nil {
		return err
	}
	return p.pool.QueryRowContext(ctx, `SELECT current_database(), coalesce(current_schema(), 'public'), source = 'client' AND cardinality(current_schemas(false)) = 1
		FROM pg_settings WHERE name = 'search_path'`).Scan(&p.database, &p.schema, &p.alone)
}

// chooseSchemas keeps apart the cluster's databases that are schemas of one PostgreSQL database.
func (r *run) chooseSchemas(dumpers []*postgresDumper) {
	for _, p := range dumpers {
		for _, other := range dumpers {
			if other != p && other.server == p.server && other.database == p.database {
				p.others = append(p.others, other.schema)
			}
		}
		p.alone = p.schema != "public" && (p.alone || p.others != nil)
	}
	if slices.ContainsFunc(dumpers, func(p *postgresDumper) bool { return p.alone }) {
		r.note("Where a database's search_path leads to a schema of its own, only that schema is dumped, with no extensions.")
	}
}

var (
	keyword = regexp.MustCompile(`(?s)(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s\\]|\\.)*))`)
	escape  = regexp.MustCompile(`\\([\\'])`)
)

// postgresConnection turns a DSN into one that libpq takes. That knows neither the driver's options nor a session's settings.
func postgresConnection(address string) (connection, password string, err error) {
	config, err := pgconn.ParseConfig(address)
	if err != nil {
		return "", "", errors.New("its DSN is not valid")
	}
	given := url.Values{}
	if dsn.IsKeywords(address) {
		for _, found := range keyword.FindAllStringSubmatch(address, -1) {
			given.Set(found[1], escape.ReplaceAllString(found[2]+found[3], "$1"))
		}
	} else if u, err := url.Parse(address); err == nil {
		given = u.Query()
	}
	if given.Has("sslpassword") {
		return "", "", errors.New("its DSN has sslpassword, which pg_dump could only be given in the process list. Put it in a service file, and name that service in the DSN")
	}
	var hosts, ports []string
	for _, at := range append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port}}, config.Fallbacks...) {
		if port, last := strconv.Itoa(int(at.Port)), len(hosts)-1; last < 0 || hosts[last] != at.Host || ports[last] != port {
			hosts, ports = append(hosts, at.Host), append(ports, port)
		}
	}
	var words []string
	add := func(key, value string) {
		if value != "" {
			words = append(words, key+"='"+strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(value)+"'")
		}
	}
	add("host", strings.Join(hosts, ","))
	add("port", strings.Join(ports, ","))
	add("user", config.User)
	add("dbname", config.Database)
	add("connect_timeout", "30")
	if role := config.RuntimeParams["role"]; role != "" {
		given.Set("options", given.Get("options")+" -c role="+strings.NewReplacer(`\`, `\\`, " ", `\ `).Replace(role))
	}
	if tls := config.TLSConfig; tls != nil && (given.Get("sslrootcert") == "system" || tls.RootCAs == nil && (!tls.InsecureSkipVerify || tls.VerifyPeerCertificate != nil)) {
		file, err := authorities()
		if err != nil {
			return "", "", err
		}
		if given.Set("sslrootcert", file); !tls.InsecureSkipVerify {
			given.Set("sslmode", "verify-full")
		}
	}
	for _, key := range strings.Fields("sslmode sslrootcert sslcert sslkey sslsni sslnegotiation channel_binding require_auth krbsrvname target_session_attrs service options") {
		add(key, given.Get(key))
	}
	return strings.Join(words, " "), config.Password, nil
}

func (p *postgresDumper) start(ctx context.Context) (job, error) {
	conn, err := p.pool.Conn(ctx)
	if err != nil {
		return job{}, err
	}
	var snapshot string
	return job{
			take: func(held context.Context) error {
				return conn.QueryRowContext(held, "SELECT pg_export_snapshot()").Scan(&snapshot)
			},
			write: func(w io.Writer) error { return p.dump(ctx, conn, snapshot, w) },
			end:   func() { db.Discard(conn) },
		}, db.ExecAll(ctx, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0; "+
			"SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '1min'")
}

func (p *postgresDumper) dump(ctx context.Context, conn *sql.Conn, snapshot string, w io.Writer) error {
	p.slots <- struct{}{}
	defer func() { <-p.slots }()
	defer db.Discard(conn) // which lets DDL in
	if err := p.lockTables(ctx, conn); err != nil {
		return err
	}
	args := []string{"--dbname=" + p.connection, "--snapshot=" + snapshot, "--no-password", "--encoding=UTF8", "--lock-wait-timeout=10s", "--no-subscriptions"}
	if p.alone {
		args = append(args, "--schema="+db.Postgres.Quote(p.schema))
	}
	for _, other := range p.others {
		args = append(args, "--exclude-schema="+db.Postgres.Quote(other))
	}
	var said strings.Builder
	cmd := command(ctx, p.program, args, "PGPASSWORD=", "PGHOSTADDR=")
	if cmd.Stdout, cmd.Stderr = w, &said; p.password != "" {
		cmd.Env = append(cmd.Env, "PGPASSWORD="+p.password)
	}
	err := cmd.Run()
	return failure(p.program, err, said.String())
}

// lockTables keeps DDL away, and fails if any has come since the snapshot. A table that has been rewritten would be dumped empty.
func (p *postgresDumper) lockTables(ctx context.Context, conn *sql.Conn) error {
	// The catalogue's rows are those of the snapshot, and its functions tell the present.
	const tables = `SELECT format('%I.%I', nspname, relname), to_regclass(format('%I.%I', nspname, relname)) = c.oid AND pg_relation_filenode(c.oid) = relfilenode
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'r' AND nspname !~ '^pg_' AND nspname <> 'information_schema'
		AND (nspname = $1 OR NOT $2 AND nspname <> ALL ($3)) AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')`
	for _, locks := range []bool{true, false} {
		rows, err := db.Texts(ctx, conn, tables, p.schema, p.alone, append([]string{}, p.others...))
		if err != nil {
			return err
		}
		var names []string
		for _, row := range rows {
			if names = append(names, "ONLY "+row[0]); row[1] != "true" {
				return errChanged
			}
		}
		if locks && names != nil {
			if err := db.ExecAll(ctx, conn, "LOCK TABLE "+strings.Join(names, ", ")+" IN ACCESS SHARE MODE"); err != nil {
				return fmt.Errorf("reading its tables: %w", err)
			}
		}
	}
	return nil
}
