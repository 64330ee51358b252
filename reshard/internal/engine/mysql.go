package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

// loadMode is not strict, so that a value which a lax source has stored, such as an ENUM's error value, can be stored
// again. The checksum finds any that is changed on the way.
const loadMode = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

// rowWait is how long the mover waits for a row.
const rowWait = "innodb_lock_wait_timeout = 50"

// mysql serves MySQL and MariaDB.
type mysql struct {
	link    Link
	account string
	grants  schema.Grants
	rights  []schema.AccountRight
	// failedBehindGates is the table on which the last attempt at DDL has failed, if that had gates.
	failedBehindGates string
}

var quote = db.MySQL.Quote

func openMySQL(ctx context.Context, l Link) (e *mysql, err error) {
	e = &mysql{link: l}
	if err := cmp.Or(l.Conn.Exec(ctx, "SET "+rowWait), l.Conn.WaitForTables(ctx)); err != nil {
		return nil, err
	}
	if err := l.Conn.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&e.account); err != nil {
		return nil, err
	}
	e.grants, err = schema.ReadGrants(ctx, l.Conn)
	return e, err
}

func (e *mysql) Describe(ctx context.Context, recorded []placement.Table) (*Schema, error) {
	s, err := e.link.describe(ctx, e.link.Conn.Database, recorded)
	if err != nil {
		return nil, err
	}
	if recorded != nil {
		if err := cmp.Or(e.readBodies(ctx, s), e.findDependencies(ctx, s)); err != nil {
			return nil, err
		}
	}
	for _, p := range s.Programs {
		if p.Kind != schema.Trigger && p.Body == "" {
			s.caution("the account may not read the " + p.Kind + " " + p.Name + ", so check by hand whether it uses a sharded table")
		}
	}
	for i, k := range s.ForeignKeys {
		if k.Outside || s.Placement(k.Child) == nil && s.Table(k.Parent) == nil {
			continue
		}
		definition, err := schema.Name{Schema: e.link.Conn.Database, Table: k.Child}.On(e.link.Conn).ShowCreate(ctx)
		if err != nil {
			return nil, err
		}
		if item := definition.Constraint(k.Name); item != nil {
			s.ForeignKeys[i].Definition = definition.Text(item)
		}
	}
	if len(s.ForeignKeys) > 0 && !e.grants.Allow("RELOAD", schema.Name{}) {
		s.caution("without the RELOAD privilege, a transaction that writes a parent and a child can meet a deadlock while the triggers are made")
	}
	if !e.grants.Allow("PROCESS", schema.Name{}) {
		s.Concerns = append(s.Concerns, unseenDumps)
	}
	return s, nil
}

func (e *mysql) MissingRights(_ context.Context, s *Schema, source bool) (missing []string, _ error) {
	needed, triggers := []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP"}, source
	if source {
		needed = append(needed, "ALTER", "LOCK TABLES", "CREATE VIEW")
	} else if !e.link.Conn.MariaDB && slices.ContainsFunc(s.ForeignKeys, func(k schema.ForeignKey) bool { return s.Table(k.Child) != nil }) {
		needed = append(needed, "REFERENCES")
	}
	for _, p := range s.carried() {
		triggers = true
		if source && !e.grants.Allow("SELECT", schema.Name{}) { // or the routines that it calls are not even listed
			needed = append(needed, "EXECUTE")
		} else if !source && p.Kind == schema.Routine {
			needed = append(needed, "CREATE ROUTINE")
		}
	}
	if triggers {
		needed = append(needed, "TRIGGER")
	}
	for _, privilege := range slices.Compact(needed) {
		if !e.grants.Allow(privilege, schema.Name{Schema: e.link.Conn.Database}) {
			missing = append(missing, privilege+" ON "+quote(e.link.Conn.Database)+".*")
		}
	}
	if triggers && e.link.Conn.TriggersNeedSuper && !e.grants.AllowLoggedTriggers(e.link.Conn.MariaDB) {
		missing = append(missing, "SUPER ON *.*, or the setting log_bin_trust_function_creators, since the binary log is on")
	}
	return missing, nil
}

func (e *mysql) Load(ctx context.Context) error {
	return e.link.Conn.Exec(ctx, "SET sql_mode = '"+loadMode+"', "+moverVariable+" = 1")
}

// Storage has the IDs under which InnoDB keeps the tables, which TRUNCATE and IMPORT TABLESPACE renew. Where those cannot tell,
// it has how often the server has run such statements on any table, which every account may see.
func (e *mysql) Storage(ctx context.Context, s *Schema) (string, error) {
	var ids []string
	counters := "'Com_truncate', 'Com_alter_table', 'Com_rename_table'"
	if e.grants.Allow("PROCESS", schema.Name{}) {
		seen, partitioned := map[string]bool{}, false
		err := db.EachText(ctx, e.link.Conn, func(row []string) {
			if table, _, isPartition := strings.Cut(row[0], "#"); s.Table(table) != nil {
				ids, seen[table], partitioned = append(ids, row[0]+" "+row[1]), true, partitioned || isPartition
			}
		}, "SELECT SUBSTRING_INDEX(name, '/', -1), table_id FROM "+e.link.Conn.InnoDBList("tables")+" WHERE SUBSTRING_INDEX(name, '/', 1) = DATABASE() ORDER BY 2")
		switch {
		case err != nil:
			return "", err
		case len(seen) < len(s.Tables): // a name with other than letters and digits is encoded there
		case partitioned: // a partition that is exchanged, written to and exchanged again has its old ID
			counters = "'Com_alter_table'"
		default:
			return strings.Join(ids, " "), nil
		}
	}
	counts, err := db.Texts(ctx, e.link.Conn, "SHOW GLOBAL STATUS WHERE variable_name IN ("+counters+")")
	return strings.Join(append(ids, slices.Concat(counts...)...), " "), err
}
