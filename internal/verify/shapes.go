package verify

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/broadcast"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

// A shape is a table as one database has it.
type shape struct {
	database *cluster.Database
	columns  []string // in their order, which SELECT * depends on; nil if the table is missing
	lines    []string
}

func (s shape) equals(other shape) bool {
	return slices.Equal(s.columns, other.columns) && slices.Equal(s.lines, other.lines)
}

func (s shape) has(column placement.Column) bool {
	return column.Name == "" || slices.ContainsFunc(s.columns, column.Is)
}

// namedNotNull matches the line that PostgreSQL 18 has for a NOT NULL. Its name depends on the table's history, and the column's line says the rest.
var namedNotNull = regexp.MustCompile(`^constraint .* NOT NULL ("([^"]|"")*"|[^ "()]+)$`)

func readShape(ctx context.Context, d *cluster.Database, t *placement.Table) (s shape, err error) {
	s.database = d
	found, err := schema.ReadTable(ctx, d.Pool, d.Dialect, t.Name)
	for _, c := range found.Columns {
		s.columns, s.lines = append(s.columns, c.Name), append(s.lines, "the column "+c.Name+" "+c.Declared())
	}
	// The triggers of a broadcast table, and some of its foreign keys, are in the home database only.
	if err == nil && s.columns != nil && !t.Broadcast {
		s.lines, err = d.On(nil).Definition(ctx, t.Name)
		s.lines = slices.DeleteFunc(s.lines, namedNotNull.MatchString)
	}
	return s, err
}

// A Difference is how one database's form of a table is not as it should be.
type Difference struct {
	Database *cluster.Database
	Problem  string
}

// CompareShapes returns how some databases differ from the most common shape of a table, and those whose rows can be read. That
// includes a home database that is no shard, and has a sharded table too.
func CompareShapes(ctx context.Context, k cluster.Keeper, databases []*cluster.Database, t *placement.Table) (differences []Difference, readable []*cluster.Database, err error) {
	var shapes []shape
	for _, d := range databases {
		if moved, err := k.HasTombstone(ctx, d, t.Name); err != nil {
			return nil, nil, d.Blame(err)
		} else if moved {
			continue
		}
		s, err := readShape(ctx, d, t)
		switch {
		case err != nil:
			return nil, nil, d.Blame(err)
		case !slices.Contains(k.Snapshot().Holders(t), d):
		case s.columns == nil:
			differences = append(differences, Difference{d, "the table is missing"})
		case !s.has(t.Key) || !s.has(t.ID):
			differences = append(differences, Difference{d, "it lacks a column by which the record places its rows"})
		default:
			shapes = append(shapes, s)
		}
		if s.columns != nil && s.has(t.Key) && s.has(t.ID) {
			readable = append(readable, d)
		}
	}
	usual := mostCommon(shapes)
	for _, s := range shapes {
		if !s.equals(usual) {
			differences = append(differences, Difference{s.database, "it differs from database " + usual.database.Name + ": " + s.difference(usual)})
		}
	}
	if !t.Broadcast || differences != nil {
		return differences, readable, nil
	}
	var cascade broadcast.CascadeError
	err = broadcast.CheckCascades(ctx, k, t.Name)
	if errors.As(err, &cascade) {
		return []Difference{{k.Snapshot().Home, cascade.Error()}}, readable, nil
	} else if err == nil {
		err = broadcast.CheckTriggers(ctx, k, t.Name)
	}
	if errors.As(err, new(cluster.TriggerError)) {
		return []Difference{{k.Snapshot().Home, err.Error()}}, readable, nil
	}
	return nil, readable, err
}

func mostCommon(shapes []shape) (usual shape) {
	most := 0
	for _, s := range shapes {
		others := len(slices.DeleteFunc(slices.Clone(shapes), s.equals))
		if alike := len(shapes) - others; alike > most {
			usual, most = s, alike
		}
	}
	return usual
}

func (s shape) difference(usual shape) string {
	var parts []string
	for _, line := range usual.lines {
		if !slices.Contains(s.lines, line) {
			parts = append(parts, "it lacks "+line)
		}
	}
	for _, line := range s.lines {
		if !slices.Contains(usual.lines, line) {
			parts = append(parts, "it has "+line)
		}
	}
	if parts == nil {
		return "its columns are in the order " + strings.Join(s.columns, ", ") + ", so SELECT * cannot be merged"
	}
	return strings.Join(parts, "; ")
}
