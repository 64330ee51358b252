package placement

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/shard"
)

// ErrRetired says that a database's slots have moved to others.
var ErrRetired = errors.New("it has been retired")

// CheckMember checks a database's own record against one that names it as an owner. The two may be of different generations.
// Every way to open a cluster goes by it.
func (r Record) CheckMember(own Record, index int) error {
	switch r = r.Named(); {
	case own.ID != r.ID:
		return errors.New("it belongs to another cluster than the home database")
	case own.Database == Home:
		return errors.New("it is recorded as the home database, which is no shard")
	case own.Database != index && own.Database < len(r.Names):
		return fmt.Errorf("it is recorded as database %s", r.Names[own.Database])
	case own.Database != index, own.IsFilling() && (own.Generation != r.Generation || !slices.Equal(own.Owners, r.Owners)):
		return errors.New("it is the target of another move")
	case own.Generation <= r.Generation && own.SlotsOf(index) != r.SlotsOf(index):
		return errors.New("it was set up with another slot table")
	}
	return own.CheckLayout(r.Layout)
}

// CheckListed is CheckMember for the database at a position in a process's list of shards.
func (r Record) CheckListed(own Record, list *shard.Map, position int) error {
	slots, given := r.SlotsOf(own.Database), Record{Owners: list.Owners()}.SlotsOf(position)
	isOurs := own.ID == r.ID && own.Database != Home
	switch {
	case isOurs && slots == Slots{} && own.IsFilling():
		return errors.New("it is the target of a move that gormflake reshard switch has not completed")
	case isOurs && slots == Slots{}:
		return ErrRetired
	}
	err := r.CheckMember(own, own.Database)
	switch count := len(r.Shards()); {
	case err != nil || slots == given:
		return err
	case count != list.Databases():
		return fmt.Errorf("it has other slots than the list gives it. It is one of %d databases, and %d were given: gormflake reshard moves rows to another number", count, list.Databases())
	case r.SlotsOf(r.Owners[max(given.Lowest(), 0)]) != given:
		return errors.New("it has other slots than the list gives it, since the cluster has another slot table")
	}
	return fmt.Errorf("it is recorded as database %s, which has other slots than its place in the list gives it. "+
		"List each database once, in the order that gormflake reshard status shows", r.NameOf(own.Database))
}

// Newest returns the record that has the present slot table: the home database's, unless a shard knows of a later move.
func Newest(home Record, shards []Record) Record {
	newest := home
	for _, r := range shards {
		isLater := r.Generation > newest.Generation || r.Generation == newest.Generation && len(r.Names) > len(newest.Names)
		if r.ID == home.ID && !r.IsFilling() && isLater {
			newest = r
		}
	}
	return newest
}

// CheckLayout refuses a process whose IDs have another layout.
func (r Record) CheckLayout(layout string) error {
	if r.Layout != layout {
		return fmt.Errorf("its IDs have the layout %s, and this process has %s", r.Layout, layout)
	}
	return nil
}
