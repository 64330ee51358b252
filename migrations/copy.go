package migrations

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// maxIndexBytes is InnoDB's limit with the default row format.
const maxIndexBytes = 3072

// smallTable is the most rows that are copied with the table held, which takes about a second.
const smallTable = 100_000

// planCopy adds the one ALTER that makes a change.
func (p planner) planCopy(c *change) {
	t, server := c.table, p.survey.server
	p.needAlter(t)
	p.checkIndexSizes(c)
	p.checkMergeTables(c)
	clauses, instant := c.clauses(), server.mariaDB && len(c.widen) == 0
	choice := zoneChoice{zone: utcZone}
	if instant && t.InnoDB && p.survey.zones[t.Name].refusal != "" {
		clauses += ", ALGORITHM=INSTANT" // the server then refuses rather than copy
	} else {
		choice = p.zoneFor(t)
	}
	if choice.index != "" && !instant {
		p.warn("the index %s of %s is computed from local time, and is rebuilt in the time zone %s: if the table's writers set another, "+
			"the index would no longer find their rows, so add theirs to the DSN, as in ?time_zone=%%27-05:00%%27", readable(choice.index), p.survey.tableName(t.Name), choice.zone.name)
	}
	job := copyJob{
		table: t.Name, alter: "ALTER TABLE " + t.SQL() + " " + clauses, choice: choice, finishing: p.plan.Step == Finish,
		exclusive: server.movesTimestamps(choice.zone) && choice.zone.seasonal,
	}
	if job.finishing {
		job.parents = p.survey.parentsOf(t)
	}
	description := c.describe(p.survey.tableName(t.Name))
	if job.exclusive {
		p.need(schema.Name{Schema: t.Schema}, "LOCK TABLES")
		description += ", with its readers blocked too"
	}
	p.add(Action{Description: description, SQL: choice.zone.around(job.alter), BlocksWrites: !instant,
		run: func(ctx context.Context, s *session) error {
			return inZone(ctx, s.conn, choice.zone, func() error {
				return s.keepingCounter(ctx, c, func() error { return s.copyBlocking(ctx, job) })
			})
		}})
}

// clauses returns the MODIFY clauses of a change.
func (c *change) clauses() string {
	var clauses []string
	d := c.table.Definition
	for _, column := range c.table.Columns {
		wide, drop := "", c.dropCounter && column == c.table.Counter
		// A counter is still narrow when Finish is being planned ahead of Widen.
		if slices.Contains(c.widen, column) || drop && column.Narrow() {
			wide = column.WideType()
		}
		if wide != "" || drop {
			clauses = append(clauses, "MODIFY "+d.Retype(d.Column(column.Name), wide, drop))
		}
	}
	return strings.Join(clauses, ", ")
}

// columnNames returns those that its clauses are about.
func (c *change) columnNames() (names []string) {
	for _, column := range c.table.Columns {
		if slices.Contains(c.widen, column) || c.dropCounter && column == c.table.Counter {
			names = append(names, column.Name)
		}
	}
	return names
}

func (c *change) describe(table string) string {
	var names []string
	for _, column := range c.table.Columns {
		if slices.Contains(c.widen, column) {
			names = append(names, readable(column.Name))
		}
	}
	if names == nil {
		return "drop AUTO_INCREMENT from " + table
	}
	description := fmt.Sprintf("widen %s (%s)", table, strings.Join(names, ", "))
	if c.dropCounter {
		description += " and drop its AUTO_INCREMENT"
	}
	return description
}

func (p planner) checkIndexSizes(c *change) {
	for _, index := range c.table.Indexes {
		bytes := 0
		for i, column := range c.table.ColumnsOf(index) {
			if column != nil {
				bytes += column.IndexBytes(index.Parts[i].Prefix, slices.Contains(c.widen, column))
			}
		}
		if bytes > maxIndexBytes {
			p.block("the index %s of %s would grow to %d bytes, past the limit of %d: shorten it first", readable(index.Name), p.survey.tableName(c.table.Name), bytes, maxIndexBytes)
		}
	}
}

// checkMergeTables blocks a change that would leave a MERGE table unreadable, as it is once a part differs from it.
func (p planner) checkMergeTables(c *change) {
	if c.table.InnoDB || len(c.widen) == 0 {
		return
	}
	for _, t := range p.survey.tables {
		if t.Merge && (t == c.table || t.Definition != nil && t.Definition.Options.Names(c.table.Table)) {
			p.block("%s is a MERGE table, which cannot be read once its parts are widened: it has no rows of its own, so drop it, "+
				"and create it again afterwards with the wider columns", p.survey.tableName(t.Name))
		}
	}
}

// A copyJob is an ALTER that blocks a table's writers while it runs.
type copyJob struct {
	table  schema.Name
	alter  string
	choice zoneChoice
	// finishing is true for Finish, which holds the parents if it can.
	finishing bool
	parents   []schema.Name
	// exclusive is true if a row that the copy would change can be written at any time, as in the hour before
	// clocks go back. The table is then held from its last check to the end of its copy.
	exclusive bool
}

func (s *session) copyBlocking(ctx context.Context, job copyJob) error {
	recheck := func(ctx context.Context) error { return job.choice.recheck(ctx, s.conn, job.table) }
	if job.exclusive {
		return s.holding(ctx, job.table, nil, func(ctx context.Context) error {
			if err := recheck(ctx); err != nil {
				return err
			}
			return s.conn.Exec(ctx, job.alter)
		})
	}
	if err := s.patiently(ctx, recheck); err != nil {
		return err
	}
	if job.finishing {
		return s.dropCounter(ctx, job.table, job.parents, job.alter)
	}
	return s.copyTable(ctx, job.table, job.alter)
}

// copyTable runs an ALTER that copies. It needs its strongest lock only at the end, where a transaction that
// has merely read the table would waste the whole copy, so each try first makes sure that there is none.
func (s *session) copyTable(ctx context.Context, table schema.Name, alter string) error {
	return s.patiently(ctx, func(ctx context.Context) error {
		if err := s.conn.Exec(ctx, underLock(table)...); err != nil && !db.IsDenied(err) {
			return err
		}
		return s.conn.Exec(ctx, alter)
	})
}

// dropCounter runs Finish's ALTER. Holding the table spares its writers a deadlock, but blocks its readers,
// so MySQL's copy of a large table goes without.
func (s *session) dropCounter(ctx context.Context, table schema.Name, parents []schema.Name, alter string) error {
	rows, err := s.count(ctx, fmt.Sprintf("SELECT COUNT(*) FROM (SELECT 1 FROM %s LIMIT %d) t", table.SQL(), smallTable+1))
	switch {
	case err != nil:
		return err
	case len(parents) == 0 || !s.server.mariaDB && rows > smallTable:
		return s.copyTable(ctx, table, alter)
	}
	return s.holding(ctx, table, parents, func(ctx context.Context) error { return s.conn.Exec(ctx, alter) })
}

// keepingCounter sets the counter again if the copy lowered it, which would reuse the IDs of deleted rows.
func (s *session) keepingCounter(ctx context.Context, c *change, copyTable func() error) error {
	read := func() (counter uint64, err error) {
		if c.table.Counter == nil || c.dropCounter {
			return 0, nil
		}
		err = s.patiently(ctx, func(ctx context.Context) error {
			d, err := c.table.Name.On(s.conn).ShowCreate(ctx)
			if err == nil {
				counter = d.Counter()
			}
			return err
		})
		return counter, err
	}
	before, err := read()
	if err == nil {
		err = copyTable()
	}
	if err != nil {
		return err
	}
	if after, err := read(); err != nil || after >= before {
		return err
	}
	return s.exec(ctx, setCounter(c.table.Name, before))
}
