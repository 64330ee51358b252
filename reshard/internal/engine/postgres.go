package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

// postgres serves PostgreSQL. A database is the first schema of its connection's search path.
type postgres struct {
	link     Link
	attempts int // at Lock
	// locked has the tables of the last Lock, with their partitions.
	locked []string
}

var pgQuote = db.Postgres.Quote

func standardString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// here is the OID of the database's schema.
const here = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"

func (e *postgres) Describe(ctx context.Context, recorded []placement.Table) (*Schema, error) {
	s, err := e.link.describe(ctx, e.link.Conn.Database, recorded)
	if err != nil {
		return nil, err
	}
	// The policies of the moved tables go with them, and are judged by the inventory.
	s.Programs = slices.DeleteFunc(s.Programs, func(p schema.Program) bool { return p.Kind == schema.Policy && s.Placement(p.Table) != nil })
	tables, own := s.withPartitions(s.Made()), []string{placement.TableName, placement.MarksTable}
	objects, err := schema.Objects(ctx, e.link.Conn, slices.Concat(tables, own))
	if err != nil {
		return nil, err
	}
	dependencies, err := schema.Dependencies(ctx, e.link.Conn, tables, s.withPartitions(s.Names()))
	if err != nil {
		return nil, err
	}
	s.inventory = takeInventory(s, objects, dependencies)
	if s.inventory.neighbours, err = schema.Neighbours(ctx, e.link.Conn, tables); err != nil {
		return nil, err
	}
	s.judgeNeighbours(s.inventory.neighbours)
	return s, e.judgePartitionIndexes(ctx, s)
}

// judgePartitionIndexes looks at the unique indexes that a partition has by itself, of which the router knows nothing.
func (e *postgres) judgePartitionIndexes(ctx context.Context, s *Schema) error {
	for _, n := range s.inventory.neighbours {
		t := s.Table(n.Table)
		if n.Kind != "partition index" || t == nil {
			continue
		}
		indexes, err := schema.Indexes(ctx, e.link.Conn, db.Postgres, n.Table)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(indexes, func(index schema.Index) bool { return index.Name == n.Name && t.Placement.Confines(index.Columns) }) {
			s.concern(BlocksUnlessAccepted, "unique index", n.Table+"."+n.Name, "only this partition has it, so it will hold within each database only", "Add "+t.Placement.Key.Name+" to it, or make it on "+t.Name)
		}
	}
	return nil
}

func (e *postgres) MissingRights(ctx context.Context, s *Schema, source bool) (missing []string, err error) {
	if may, err := db.Values[bool](ctx, e.link.Conn, "SELECT has_schema_privilege(current_schema(), 'CREATE')"); err != nil {
		return nil, err
	} else if !may[0] {
		missing = append(missing, "CREATE ON SCHEMA "+pgQuote(e.link.Conn.Database))
	}
	if source {
		err = db.EachText(ctx, e.link.Conn, func(row []string) {
			if role := "the role " + row[1] + ", which owns the tables"; (s.Table(row[0]) != nil || row[0] == placement.TableName) && !slices.Contains(missing, role) {
				missing = append(missing, role)
			}
		}, `SELECT relname, relowner::regrole FROM pg_class WHERE relnamespace = `+here+` AND NOT pg_has_role(relowner, 'USAGE') ORDER BY 1`)
		return missing, err
	}
	err = e.link.Conn.Transact(ctx, func() error { return e.link.Conn.Exec(ctx, "SET LOCAL session_replication_role = replica") })
	if db.IsDenied(err) {
		return append(missing, "SET ON PARAMETER session_replication_role"), nil
	}
	return missing, err
}

func (e *postgres) Load(ctx context.Context) error {
	return e.link.Conn.Exec(ctx, "SET session_replication_role = replica")
}

func (e *postgres) Storage(ctx context.Context, s *Schema) (string, error) {
	return schema.Versions(ctx, e.link.Conn, s.withPartitions(s.Names()))
}

// takeFromVacuum returns the statements that take tables from autovacuum, which gives way only to a longer wait than
// applications should have. This lock does not hold them up.
func takeFromVacuum(tables string, wait time.Duration) string {
	return admin.LocalTimeout("lock_timeout", admin.IdleLimit) + "; LOCK TABLE " + tables + " IN SHARE UPDATE EXCLUSIVE MODE; " + admin.LocalTimeout("lock_timeout", wait)
}
