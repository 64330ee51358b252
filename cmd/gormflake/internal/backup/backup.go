// Package backup takes all the databases of a cluster at one moment: as dumps, or as positions in their servers' logs.
//
// It locks the table of decision rows in every database. No transaction that spans databases is then deciding, and none can begin
// to. Once the branches of those that have committed are finished, each of them is in every later snapshot or in none. The home's
// snapshot comes last, since a unique value's claim and an ID's lease are committed there before the row that needs them.
package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// A Source leads to the databases of a cluster.
type Source struct {
	Home *sql.DB
	// Open returns a shard's pool by its name, or nil if it has none.
	Open func(name string) (*sql.DB, error)
	// Address returns the DSN behind one of those pools. The home's name is placement.HomeName.
	Address func(name string) (string, error)
}

// A Result describes a whole backup. Its JSON is stored beside the dumps.
type Result struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	// HeldMillis is how long the commits that span databases had to wait.
	HeldMillis int64      `json:"held_ms"`
	Databases  []Database `json:"databases"`
	// Notes say what the backup lacks, and what a restore has to do.
	Notes []string `json:"notes"`
}

// A Database has either a file or a position.
type Database struct {
	Name     string `json:"name"`
	File     string `json:"file,omitempty"`
	Bytes    int64  `json:"bytes,omitempty"`
	SHA256   string `json:"sha256,omitempty"`
	Position string `json:"position,omitempty"`
	GTIDs    string `json:"gtids,omitempty"`
}

// A run is one backup.
type run struct {
	home *cluster.Database
	// databases end with the home, and so do the result's.
	databases []*cluster.Database
	// deciders are those that have a table of decision rows.
	deciders []*cluster.Database
	resolver twophase.Resolver
	// record is the home's cluster entry at the start.
	record placement.Record
	result Result
}

var errCutOver = errors.New("a cut-over is under way, or has happened since the backup began. Let gormflake reshard switch end, and run this again")

func begin(ctx context.Context, source Source) (*run, error) {
	home, err := cluster.Connect(ctx, source.Home, placement.HomeName)
	if err != nil {
		return nil, err
	}
	stored, err := home.On(nil).Stored(ctx)
	if err != nil {
		return nil, home.Blame(err)
	}
	r := &run{home: home, result: Result{Format: 1, Notes: []string{}}}
	if stored.Record != nil {
		r.record = *stored.Record
		if err := r.attach(ctx, source); err != nil {
			return nil, err
		}
	}
	r.databases = append(r.databases, r.home)
	for _, d := range r.databases {
		r.result.Databases = append(r.result.Databases, Database{Name: r.nameOf(d)})
	}
	if stored.Entry(cluster.MoveEntry) != "" {
		r.note("A move is in progress, and its targets are not part of this. After a restore, run gormflake reshard abort, with --gone for each target.")
	}
	if stored.Entry(cluster.RetiredEntry) != "" {
		r.note("A move has not been finished, and the shards that it has retired are not part of this. After a restore, run gormflake reshard finish, with --gone for each of them but the home.")
	}
	return r, r.checkSteady(ctx)
}

func (r *run) attach(ctx context.Context, source Source) error {
	c, disagreements, err := cluster.Attach(ctx, source.Home, source.Open)
	if err != nil {
		return err
	}
	for _, found := range disagreements {
		if found.Foreign {
			return found.Database.Blame(fmt.Errorf("%s. Check its address", found.What))
		}
	}
	all := c.Snapshot().Databases()
	r.home, r.resolver = c.Snapshot().Home, twophase.For(c)
	r.databases = slices.DeleteFunc(slices.Clone(all), func(d *cluster.Database) bool { return d == r.home })
	if len(all) == 1 {
		return nil
	}
	if r.home.Name != placement.HomeName {
		r.note("The home database is also shard %s. If the applications have another home, that is missing: give it as --dsn.", r.home.Name)
	}
	decides := make([]bool, len(all))
	err = cluster.Each(all, func(i int, d *cluster.Database) error {
		missing, err := twophase.Missing(ctx, d.On(nil))
		decides[i] = !slices.Contains(missing, twophase.DecisionsTable)
		return err
	})
	if err != nil {
		return err
	}
	for i, d := range all {
		if decides[i] {
			r.deciders = append(r.deciders, d)
		}
	}
	return r.notePartialCommits(ctx, len(r.deciders) < len(all))
}

func (r *run) notePartialCommits(ctx context.Context, lacksTables bool) error {
	const risk = "Such commits cannot be held, so a transaction that spans databases may be in this backup in part."
	processes, err := presence.List(ctx, r.home.On(nil))
	var programs []string
	for _, p := range processes {
		if p.PartialCommits && !slices.Contains(programs, p.Program) {
			programs = append(programs, p.Program)
		}
	}
	if programs != nil {
		r.note("These programs have lately run with WithPartialCommits: %s. %s", strings.Join(programs, ", "), risk)
	} else if lacksTables {
		r.note("Some databases have no table %s, as when the applications use WithPartialCommits. %s", twophase.DecisionsTable, risk)
	}
	return r.home.Blame(err)
}

func (r *run) note(format string, args ...any) {
	r.result.Notes = append(r.result.Notes, fmt.Sprintf(format, args...))
}

// nameOf calls the home by that word, also where it is a shard with a number.
func (r *run) nameOf(d *cluster.Database) string {
	if d == r.home {
		return placement.HomeName
	}
	return d.Name
}

// checkCutOver fails once a cut-over has been announced. The home's record has that before any table is renamed.
func (r *run) checkCutOver(ctx context.Context) error {
	now, err := r.home.On(nil).Stored(ctx)
	if err == nil && now.Record != nil && (now.Record.Next != nil || now.Record.Generation > max(r.record.Generation, 1)) {
		return errCutOver
	}
	return r.home.Blame(err)
}

// checkSteady also refuses DDL that has reached only some of the shards.
func (r *run) checkSteady(ctx context.Context) error {
	if err := r.checkCutOver(ctx); err != nil {
		return err
	}
	return cluster.Each(r.databases, func(_ int, d *cluster.Database) error {
		stored, err := d.On(nil).Stored(ctx)
		if stored.Changing {
			return errors.New("a schema change is on its way through the shards. Run this again once it has ended. If it has failed halfway, gormflake verify says what to do")
		}
		return err
	})
}

// each is cluster.Each with no limit on how many run at once, for the steps that writers wait for.
func each(databases []*cluster.Database, do func(i int, d *cluster.Database) error) error {
	var group errgroup.Group
	for i, d := range databases {
		group.Go(func() error { return d.Blame(do(i, d)) })
	}
	return group.Wait()
}

// homeLast calls do for the shards at once, and then for the home.
func (r *run) homeLast(do func(i int, d *cluster.Database) error) error {
	last := len(r.databases) - 1
	if err := each(r.databases[:last], do); err != nil {
		return err
	}
	return r.home.Blame(do(last, r.home))
}
