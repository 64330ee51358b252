package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// An Acceptance is what Accept has found, and then done.
type Acceptance struct {
	// Changed is false if the databases belonged together already.
	Changed bool `json:"changed"`
	// NewID is true if they become a cluster of their own.
	NewID     bool        `json:"new_id"`
	Databases []Candidate `json:"databases"`
}

// A Candidate is a database that Accept has been given.
type Candidate struct {
	Name string `json:"name"`
	// Called is its name on its server, and WasCalled the one on its record if that is another.
	Called    string `json:"called"`
	WasCalled string `json:"was_called,omitempty"`
	// Apart is true if its beats are not those that the home has.
	Apart bool `json:"apart"`
	// Reloaded is true if it is the only database and has been loaded from a dump, so that it would not know of a later move.
	Reloaded bool `json:"reloaded,omitempty"`

	original
}

// Accept makes restored or renamed databases belong together, once confirm has agreed. If all have been renamed they are a copy, which
// gets a new cluster ID unless keepID is true. Open is as for Attach. A move's targets and the retired databases may be left out.
func Accept(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error), keepID bool, confirm func(*Acceptance) error) (*Acceptance, error) {
	given, err := findCandidates(ctx, home, open)
	if err != nil {
		return nil, err
	}
	first, result := given[0], &Acceptance{Databases: given}
	var renamed, others []string
	for _, c := range given {
		if err := c.checkUnused(first.isRenamed()); err != nil {
			return nil, c.Blame(err)
		}
		if result.Changed = result.Changed || c.Apart || c.Reloaded || c.isRenamed(); c.isRenamed() {
			renamed = append(renamed, c.Name)
		} else {
			others = append(others, c.Name)
		}
	}
	if result.NewID = renamed != nil && !keepID; result.NewID && others != nil {
		return nil, fmt.Errorf("some databases have been renamed (%s) and others have not (%s), so an original may be mixed with a copy. Check the addresses. "+
			"Only if the renamed ones replace their originals for good, pass --keep-id", strings.Join(renamed, ", "), strings.Join(others, ", "))
	}
	isAhead := func(c Candidate) bool { return c.own.Generation > first.own.Generation && !c.own.IsFilling() }
	if (result.NewID || !result.Changed) && slices.ContainsFunc(given, isAhead) {
		return nil, errors.New("the home database is from before a cut-over that another one knows of. Restore it to a later moment, or see gormflake reshard status")
	}
	if !result.Changed {
		return result, nil
	}
	if err := confirm(result); err != nil {
		return nil, err
	}
	if result.NewID {
		first.own.ID = rand.Text()
	}
	// The names come last, so that a run which stops halfway can be run again.
	for _, step := range []func(Candidate, context.Context, Candidate) error{Candidate.takeID, Candidate.takeBeats, Candidate.takeName} {
		for _, c := range slices.Backward(given) {
			if err := step(c, ctx, first); err != nil {
				return nil, c.Blame(err)
			}
		}
	}
	return result, nil
}

// findCandidates returns the home first.
func findCandidates(ctx context.Context, pool *sql.DB, open func(name string) (*sql.DB, error)) (given []Candidate, err error) {
	d, err := Connect(ctx, pool, placement.HomeName)
	var home Candidate
	if err == nil {
		d.Index = placement.Home
		home, err = examine(ctx, d.On(nil), d.On(nil), "")
	}
	if err == nil {
		err = home.own.CheckIsHome()
	}
	if err != nil {
		return nil, fmt.Errorf("the home database: %w", err)
	}
	if stored, err := d.On(nil).Stored(ctx); err != nil {
		return nil, fmt.Errorf("the home database: %w", err)
	} else if v, err := stored.Vitess(); err != nil || v.Stage == placement.Finished {
		return nil, cmp.Or(err, refuseIfFinished(v))
	}
	want := home.own.Named()
	d.takePlace(want, want.Database)
	if err := home.checkIsHome(ctx, want.ID); err != nil {
		return nil, err
	}
	home.Name = d.Name
	if home.Reloaded, err = home.isReloaded(ctx); err != nil {
		return nil, fmt.Errorf("the home database: %w", err)
	}
	given = append(given, home)
	var missing []string
	for index, name := range want.Names {
		if index == d.Index {
			continue
		}
		isShard := want.SlotsOf(index).Len() > 0
		switch c, err := home.find(ctx, open, index); {
		case errors.Is(err, ErrNotGiven) && isShard:
			missing = append(missing, name)
		case err == nil:
			given = append(given, c)
		case isShard || !errors.Is(err, ErrNotGiven) && !errors.Is(err, placement.ErrNoRecord) && !db.IsMissingDatabase(err):
			return nil, fmt.Errorf("database %s: %w", name, err)
		}
	}
	if missing != nil {
		return nil, fmt.Errorf("%w: %s", ErrNotGiven, strings.Join(missing, ", "))
	}
	return given, nil
}

// find opens another database of a home's cluster, and checks that its record has that place.
func (c Candidate) find(ctx context.Context, open func(name string) (*sql.DB, error), index int) (found Candidate, err error) {
	want := c.own.Named()
	pool, err := open(want.Names[index])
	if err != nil {
		return found, err
	} else if pool == nil {
		return found, ErrNotGiven
	}
	d, err := Connect(ctx, pool, want.Names[index])
	if err != nil {
		return found, err
	}
	d.takePlace(want, index)
	if found, err = examine(ctx, c.Access, d.On(nil), want.ID); err != nil {
		return found, err
	}
	own := found.own
	if found.isRenamed() { // then no cluster is using it
		own.ID = want.ID
	}
	switch isShard := want.SlotsOf(index).Len() > 0; {
	case isShard && own.IsFilling():
		return found, errors.New("it is from before the move that filled it had ended, so rows may be missing. Restore it to a later moment")
	case isShard || own.ID != want.ID || own.Database != index:
		return found, want.CheckMember(own, index)
	}
	return found, nil
}

func examine(ctx context.Context, home, a Access, clusterID string) (c Candidate, err error) {
	c.Name, c.Access = a.Name, a
	if c.identity, err = a.identify(ctx); err != nil {
		return c, err
	}
	if c.Called = c.name; c.isRenamed() {
		c.WasCalled = c.recorded
	}
	if a.Database == home.Database || a.Dialect == db.SQLite {
		return c, nil
	}
	c.beats = newPair(home, a, clusterID, c.own.Database)
	if err = c.beats.read(ctx); errors.Is(err, errApart) {
		c.Apart, err = true, nil
	}
	return c, err
}

// checkUnused refuses to change a pair of which either side is getting beats from a cluster that it would then be lost to.
func (c Candidate) checkUnused(homeIsRenamed bool) error {
	switch {
	case c.beats == nil || !c.Apart && !c.isRenamed() && !homeIsRenamed:
	case !c.isRenamed() && isYounger(c.beats.own, beatsKept):
		return fmt.Errorf("%w: another home database has used it %v ago. %s", ErrInUse, c.beats.own.Age.Abs().Round(time.Second), inUseAdvice)
	case !homeIsRenamed && isYounger(c.beats.copied, beatsKept):
		return fmt.Errorf("%w: the home database has used another database in its place %v ago. %s", ErrInUse, c.beats.copied.Age.Abs().Round(time.Second), inUseAdvice)
	}
	return nil
}

// ErrInUse refuses to take a database away from a running cluster.
var ErrInUse = errors.New("a running cluster would lose a database")

const inUseAdvice = "Check the addresses. If they are right, stop the applications that use the replaced database, and try again in 30 s"

func (c Candidate) takeID(ctx context.Context, home Candidate) error {
	found, err := c.Read(ctx)
	if err != nil {
		return err
	}
	own, err := found.Record()
	if err != nil || own.ID == home.own.ID {
		return err
	}
	own.ID = home.own.ID
	return c.SetRecord(ctx, own)
}

func (c Candidate) takeBeats(ctx context.Context, home Candidate) error {
	if c.Reloaded {
		return c.acceptReload(ctx)
	} else if c.beats == nil {
		return nil
	}
	p := newPair(home.Access, c.Access, home.own.ID, c.own.Database)
	err := p.read(ctx)
	if errors.Is(err, errApart) {
		if err = p.copyOwn(ctx); err == nil {
			err = p.read(ctx)
		}
	}
	if err != nil {
		return err
	}
	return p.beat(ctx)
}

func (c Candidate) takeName(ctx context.Context, _ Candidate) error {
	return c.set(ctx, nameEntry, c.name)
}

// CheckRejoin is CheckOriginal for a home that has lost a cut-over, and may have lost its shards' beats with it. A shard then passes
// on the terms of Accept. The function that is returned makes the two belong together.
func CheckRejoin(ctx context.Context, home, shard Access, clusterID string) (accept func(context.Context) error, err error) {
	c, err := examine(ctx, home, shard, clusterID)
	if err == nil {
		err = c.checkName()
	}
	if err == nil {
		err = c.checkUnused(false)
	}
	return func(ctx context.Context) error {
		return c.takeBeats(ctx, Candidate{original: original{Access: home, identity: c.identity}})
	}, err
}
