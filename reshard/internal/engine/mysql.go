package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// loadMode is not strict, so that a value which a lax source has stored, such as an ENUM's error value, can be stored
// again. The checksum finds any that is changed on the way.
const loadMode = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

// mysql serves MySQL and MariaDB.
type mysql struct {
	link     Link
	database string
	account  string
	mariaDB  bool
	// triggersNeedSuper is true with the binary log on, unless the server trusts their creators.
	triggersNeedSuper bool
	grants            schema.Grants
}

var quote = db.MySQL.Quote

func openMySQL(ctx context.Context, l Link) (e *mysql, err error) {
	e = &mysql{link: l, database: l.Conn.Database, mariaDB: l.Conn.MariaDB}
	// A source's rows are read no faster than the targets take them.
	if err := l.Conn.Exec(ctx, "SET net_write_timeout = 3600, innodb_lock_wait_timeout = 50"); err != nil {
		return nil, err
	}
	row, err := db.LastRow(ctx, l.Conn, "SELECT CURRENT_USER(), @@log_bin AND NOT @@log_bin_trust_function_creators")
	if err != nil {
		return nil, err
	}
	e.account, e.triggersNeedSuper = row[0], row[1] == "1"
	e.grants, err = schema.ReadGrants(ctx, l.Conn)
	return e, err
}

func (e *mysql) MissingRights(_ context.Context, s *Schema, source bool) (missing []string, _ error) {
	needed, triggers := []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP"}, source
	if source {
		needed = append(needed, "ALTER", "LOCK TABLES", "CREATE VIEW")
	} else if !e.mariaDB && slices.ContainsFunc(s.ForeignKeys, func(k ForeignKey) bool { return s.Table(k.Child) != nil }) {
		needed = append(needed, "REFERENCES")
	}
	for _, p := range s.Programs {
		triggers = triggers || p.Kind == Trigger && s.Table(p.Table) != nil
	}
	if triggers {
		needed = append(needed, "TRIGGER")
	}
	for _, privilege := range needed {
		if !e.grants.Allow(privilege, schema.Name{Schema: e.database}) {
			missing = append(missing, privilege+" ON "+quote(e.database)+".*")
		}
	}
	if triggers && e.triggersNeedSuper && !e.grants.Allow("SUPER", schema.Name{}) {
		missing = append(missing, "SUPER ON *.*, or the setting log_bin_trust_function_creators, since the binary log is on")
	}
	return missing, nil
}

func (e *mysql) Load(ctx context.Context) error {
	return e.link.Conn.Exec(ctx, "SET sql_mode = '"+loadMode+"', "+moverVariable+" = 1")
}

func (e *mysql) Storage(ctx context.Context, s *Schema) (string, error) {
	if !e.grants.Allow("PROCESS", schema.Name{}) {
		return "", nil
	}
	view := "innodb_tables"
	if e.mariaDB {
		view = "innodb_sys_tables"
	}
	// A name with other than letters and digits is encoded there, and is left to the sample rows.
	var names []string
	for _, t := range s.Tables {
		names = append(names, db.MySQLString(e.database+"/"+t.Name))
	}
	ids, err := e.link.Column(ctx, "SELECT table_id FROM information_schema."+view+" WHERE name IN ("+strings.Join(names, ", ")+") ORDER BY 1")
	return strings.Join(ids, " "), err
}

// kinds returns "BASE TABLE" or "VIEW" for each name in the database.
func (e *mysql) kinds(ctx context.Context) (map[string]string, error) {
	kinds := map[string]string{}
	err := e.link.read(ctx, reading{"SHOW FULL TABLES", func(row []string) { kinds[row[0]] = row[1] }})
	return kinds, err
}
