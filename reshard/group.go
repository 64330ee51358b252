package reshard

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/reshard/internal/engine"
	"github.com/gormflake/gormflake/sqltype"
)

// A source is a database that a move takes rows from.
type source struct {
	*database
	slots  placement.Slots
	schema *engine.Schema
	script []engine.Step
	// storage says where it kept its rows before the last checksums.
	storage string
	// rebuilt is true if that was no longer so under the last lock.
	rebuilt bool
	// definitions are from just before the last attempt to lock it.
	definitions string
	backlog     admin.Backlog
}

// A group is the databases of a move.
type group struct {
	*session
	sources []*source
	targets []*database
	// tables are the sharded ones, each with the highest floor that is known.
	tables []placement.Table
	// raised has the numbers of those whose floor has risen since it was last written.
	raised map[int]bool
	// marked is when the databases last got a beat.
	marked time.Time
}

// group opens the databases of the session's move. Targets have no record until they have been prepared.
func (s *session) group(ctx context.Context) (*group, error) {
	s.record.Names = s.move.Names
	if _, err := s.reach(ctx, slices.Concat(s.record.Shards(), s.move.From, s.move.To)); err != nil {
		return nil, err
	}
	g := &group{session: s, raised: map[int]bool{}}
	sources, err := s.members(ctx, s.move.From)
	if err != nil {
		return nil, err
	}
	for _, d := range sources {
		g.sources = append(g.sources, &source{database: d, slots: s.record.SlotsOf(d.Index)})
	}
	if s.move.Stage == Preparing {
		g.targets, err = s.reach(ctx, s.move.To)
	} else {
		g.targets, err = s.members(ctx, s.move.To)
	}
	return g, err
}

// describe reads the records and the sources' schemas as they are now.
func (g *group) describe(ctx context.Context) error {
	var records []cluster.Stored
	for _, d := range g.databases {
		stored, err := d.In(d.Conn).Stored(ctx)
		if err != nil {
			return d.blame(err)
		}
		d.stored, records = stored, append(records, stored)
	}
	var err error
	if g.tables, err = cluster.MergeTables(records); err != nil {
		return err
	}
	for _, src := range g.sources {
		if src.schema, err = src.engine.Describe(ctx, slices.Concat(g.tables, g.home.stored.Broadcast)); err != nil {
			return src.blame(err)
		}
		if g.move.Hints && g.isLive() {
			src.schema.AddHints()
		}
	}
	return nil
}

func (g *group) writeScripts(ctx context.Context) (err error) {
	for _, src := range g.sources {
		if src.script, err = src.engine.Script(ctx, src.schema, g.move.lost(src.database)); err != nil {
			return src.blame(err)
		}
	}
	return nil
}

// A shape has a hash for each thing that a script makes.
type shape map[string]string

func shapeOf(script []engine.Step, optionalToo bool) shape {
	hashes := shape{}
	for _, step := range script {
		if !step.Varies && (optionalToo || !step.Optional) {
			hashes[step.Name] = hash(append([]string{hashes[step.Name]}, step.Do...))
		}
	}
	return hashes
}

func hash(lines []string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}

// differences names what is not the same in two shapes.
func (s shape) differences(other shape) (names []string) {
	for _, name := range slices.Concat(slices.Collect(maps.Keys(s)), slices.Collect(maps.Keys(other))) {
		if s[name] != other[name] {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// inspect describes the sources, and stops a move whose schema has changed or whose writes may have been missed.
func (g *group) inspect(ctx context.Context) error {
	if err := g.describe(ctx); err != nil {
		return err
	}
	for _, src := range g.sources {
		if names := src.schema.Names(); !slices.Equal(names, g.move.Tables) {
			return diverged("the sharded tables were %s when the move began, and are now %s", list(g.move.Tables), list(names))
		}
		for _, t := range src.schema.Tables {
			if t.Obstacles != nil {
				return diverged("the table %s has changed in database %s: %s", t.Name, src.Name, t.Obstacles[0])
			}
		}
	}
	if err := g.writeScripts(ctx); err != nil {
		return err
	}
	for _, src := range g.sources {
		if changed, err := g.changes(ctx, src); err != nil {
			return err
		} else if changed != nil {
			return diverged("the schema of database %s has changed since the move began (%s)", src.Name, list(changed))
		}
		if g.move.Stage == Preparing {
			continue
		}
		if capturing, err := src.engine.IsCapturing(ctx, src.schema); err != nil {
			return src.blame(err)
		} else if !capturing {
			return diverged("database %s lacks a trigger that logs its changes: one was dropped, or a foreign key was added", src.Name)
		}
	}
	return nil
}

// mayDiffer matches the lines of a PostgreSQL table's definition that a target lacks, or gets late or under another name.
var mayDiffer = regexp.MustCompile(`^trigger gormflake_|^constraint .* (NOT NULL |CHECK .* NOT VALID$)| INVALID$`)

// changes names what has changed in a source since the move began. The last release wrote other scripts for PostgreSQL, so the
// shapes of a move that it began say nothing. The tables that it has made in a target stand in for them.
func (g *group) changes(ctx context.Context, src *source) (names []string, err error) {
	if !g.move.isOfEarlierRelease() || src.Dialect != db.Postgres {
		return shapeOf(src.script, true).differences(g.move.Shapes[src.Index]), nil
	} else if g.move.Stage == Preparing {
		return nil, nil
	}
	for _, table := range g.move.Tables {
		var lines [2][]string
		for i, d := range []*database{src.database, g.targets[0]} {
			if lines[i], err = d.In(d.Conn).Definition(ctx, table); err != nil {
				return nil, d.blame(err)
			}
			lines[i] = slices.DeleteFunc(lines[i], func(line string) bool {
				return mayDiffer.MatchString(line) || slices.ContainsFunc(g.move.Lost[src.Index], func(k lostKey) bool { return strings.HasPrefix(line, "constraint "+k.Name+" FOREIGN") })
			})
		}
		if !slices.Equal(lines[0], lines[1]) {
			names = append(names, "table "+table)
		}
	}
	return names, nil
}

// definitions returns a hash of the sharded tables of a database and of any more, which can go on record.
func (g *group) definitions(ctx context.Context, d *database, more ...string) (string, error) {
	var all []string
	for _, table := range slices.Concat(g.move.Tables, more) {
		lines, err := d.In(d.Conn).Definition(ctx, table)
		if err != nil {
			return "", d.blame(err)
		}
		all = append(all, lines...)
	}
	return hash(all), nil
}

// raiseFloor raises a table's floor above an ID that is not in its row's slot.
func (g *group) raiseFloor(number int, stray sqltype.NullID) {
	if t := &g.tables[number]; stray.Valid && !t.Covers(stray.ID) {
		t.Floor, t.Strays, g.raised[number] = max(t.Floor, stray.ID), true, true
	}
}

// writeFloors puts the floors that have risen on the targets' records, where an application reads them as it follows.
func (g *group) writeFloors(ctx context.Context) error {
	for number := range g.raised {
		for _, d := range g.targets {
			if err := d.RaiseFloor(ctx, g.tables[number]); err != nil {
				return d.blame(err)
			}
		}
		delete(g.raised, number)
	}
	return nil
}

// share gives the databases each other's tables and floors.
func share(ctx context.Context, databases []*database) error {
	all := make([]cluster.Access, len(databases))
	for i, d := range databases {
		all[i] = d.Access
	}
	return cluster.Share(ctx, all)
}

// eachTarget calls do for all the targets at once.
func (g *group) eachTarget(do func(d *database) error) error {
	var running errgroup.Group
	for _, d := range g.targets {
		running.Go(func() error { return d.blame(do(d)) })
	}
	return running.Wait()
}
