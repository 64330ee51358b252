package tovitess

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
	"github.com/gormflake/gormflake/internal/schema"
)

// routerTables are the routers' own in a shard. Vitess's Reshard stalls on any table that its VSchema lacks.
var routerTables = []string{placement.TableName, placement.MarksTable, cluster.NotesTable, twophase.DecisionsTable, twophase.BranchesTable}

// Shut leaves the shards to Vitess for good, while that goes on writing. It returns the foreign keys to broadcast tables that it has
// dropped in the shards. It can be run again. Open returns a shard's pool by its name, or nil if it has none.
//
// A shard keeps its record until everything else is done. So Vitess cannot have resharded while there is still work that reads the shards.
func Shut(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error), patience admin.Patience) (droppedKeys []string, err error) {
	d, err := cluster.Connect(ctx, home, placement.HomeName)
	if err != nil {
		return nil, err
	}
	s, err := lockHome(ctx, d.As(placement.Record{}, placement.Home), patience)
	defer s.close()
	if err != nil {
		return nil, err
	}
	tables, err := s.entries.All(nil)
	if err != nil {
		return nil, err
	} else if tables.Vitess.Stage == "" {
		return nil, errors.New("the cluster has not been prepared: run gormflake vitess prepare")
	}
	pending, err := s.findShards(ctx, open)
	if err == nil && tables.Vitess.Stage == placement.Prepared {
		err = s.recordFinished(ctx, tables)
	}
	if err != nil || pending == nil {
		return nil, err
	}

	for _, d := range pending {
		if err := s.shutShard(ctx, d, tables.Vitess.Account); err != nil {
			return nil, err
		}
	}
	// No router can begin a transaction that matters any more. Those that are prepared need the decisions of other databases.
	for _, d := range s.all() {
		if err := s.settle(ctx, d); err != nil {
			return nil, err
		}
	}
	for _, d := range pending {
		dropped, err := s.dropKeysToCopies(ctx, d, tables)
		if droppedKeys = slices.Compact(slices.Sorted(slices.Values(append(droppedKeys, dropped...)))); err != nil {
			return droppedKeys, err
		}
	}
	if err := s.releaseHome(ctx, tables); err != nil {
		return droppedKeys, err
	}
	for _, d := range pending {
		if err := s.change(ctx, d, placement.TableName, "DROP TABLE IF EXISTS "+strings.Join(routerTables, ", ")); err != nil {
			return droppedKeys, err
		}
	}
	return droppedKeys, nil
}

// findShards connects to every shard, and returns those that still have their record.
func (s *sites) findShards(ctx context.Context, open func(name string) (*sql.DB, error)) (pending []site, err error) {
	r := s.record.Named()
	if err := r.CheckIsHome(); err != nil {
		return nil, err
	} else if r.SlotsOf(r.Database).Len() > 0 {
		return nil, errors.New("the database that was given as the home is a shard")
	}
	s.home.Index = r.Database
	for _, index := range r.Shards() {
		name := r.NameOf(index)
		pool, err := open(name)
		if err == nil && pool == nil {
			return nil, fmt.Errorf("%w: %s", cluster.ErrNotGiven, name)
		}
		var d *cluster.Database
		if err == nil {
			d, err = cluster.Connect(ctx, pool, name)
		}
		if err != nil {
			return nil, fmt.Errorf("database %s: %w", name, err)
		}
		if err := s.addShards(ctx, d.As(r, index)); err != nil {
			return nil, err
		}
		shard := s.shards[len(s.shards)-1]
		if recorded, err := s.identify(ctx, shard); err != nil {
			return nil, d.Blame(err)
		} else if recorded {
			pending = append(pending, shard)
		}
	}
	return pending, nil
}

// identify refuses a database that is not the shard of its name. It reports false for one that an earlier run has finished with.
func (s *sites) identify(ctx context.Context, d site) (recorded bool, err error) {
	stored, err := d.On(nil).Stored(ctx)
	if err != nil {
		return false, err
	} else if stored.Record != nil {
		if err := s.record.CheckMember(*stored.Record, d.Index); err != nil {
			return true, err
		}
		return true, cluster.CheckOriginal(ctx, s.home.On(nil), d.On(nil))
	}
	triggers, err := d.triggerNames(ctx)
	if v, _ := s.entries.Vitess(); err == nil && (len(triggers) == 0 || v.Stage != placement.Finished) { // the entry has been read before
		err = errors.New("it is not one of the cluster's databases")
	}
	return false, err
}

// recordFinished is the step from which there is no way back. Routers stop as they hear of it.
func (s *sites) recordFinished(ctx context.Context, tables *placement.Tables) error {
	v := tables.Vitess
	for _, d := range s.all() {
		if has, known, err := d.hasSession(ctx, v.Account); err != nil {
			return err
		} else if known && !has {
			return fmt.Errorf("%s is not connected to database %s, and no other account could write the shards any more. "+
				"Start the tablets, or run gormflake vitess prepare with the account that they use", v.Account, d.Name)
		}
	}
	triggers, err := s.home.triggerNames(ctx)
	if err != nil {
		return err
	}
	for _, l := range s.lookupTables(tables) {
		if !l.isKept(triggers) {
			return errors.New("gormflake vitess prepare has stopped halfway: run it again")
		}
	}
	v.Stage = placement.Finished
	home := s.home.In(s.home.conn)
	return s.home.Blame(s.home.conn.Transact(ctx, func() error {
		if err := home.WriteEntry(ctx, placement.VitessEntry, placement.Encode(v)); err != nil {
			return err
		}
		return home.WriteEntry(ctx, placement.VersionEntry, strconv.FormatInt(s.entries.Version()+1, 10))
	}))
}

// shutShard lets only Vitess write. Creating a trigger waits for the transactions that have used its table, so each of those is
// committed whole before Vitess can begin to copy.
func (s *sites) shutShard(ctx context.Context, d site, account string) error {
	kinds, err := schema.Kinds(ctx, d.conn, db.MySQL)
	if err != nil {
		return d.Blame(err)
	}
	var want []trigger
	for _, table := range slices.Sorted(maps.Keys(kinds)) {
		if kinds[table] == schema.BaseTable && !slices.Contains(routerTables, table) {
			want = append(want, shutTriggers(table, account)...)
		}
	}
	return s.setTriggers(ctx, d, d.lastingDefiner(ctx, account), want...)
}

// lastingDefiner returns Vitess's account if the triggers can be its own. They fail every write once their definer has been dropped,
// and this command's account may well go with the routers.
func (d site) lastingDefiner(ctx context.Context, account string) string {
	own, _ := schema.ReadGrants(ctx, d.conn) // whatever cannot be read leaves the command's own
	hosts, _ := hostsOf(ctx, d.conn, account)
	for _, host := range hosts {
		var grants schema.Grants
		definer := db.MySQLAccount(account + "@" + host)
		err := db.EachText(ctx, d.conn, func(row []string) { grants = grants.With(row[0]) }, "SHOW GRANTS FOR "+definer)
		if err == nil && own.AllowAnyDefiner() && grants.Allow("TRIGGER", schema.Name{Schema: d.conn.Database}) {
			return definer
		}
	}
	return ownDefiner
}

// dropKeysToCopies drops the foreign keys to a shard's copies of broadcast tables. Those fall behind from now on, and have to be emptied
// for Materialize, which a cascade would carry over to the sharded rows.
func (s *sites) dropKeysToCopies(ctx context.Context, d site, tables *placement.Tables) (dropped []string, err error) {
	keys, err := schema.ForeignKeys(ctx, d.conn, db.MySQL)
	for _, key := range keys {
		if _, match := tables.Named(key.Parent); match != placement.Broadcast || key.Outside {
			continue
		}
		if err := s.change(ctx, d, key.Child, "ALTER TABLE "+db.MySQL.Quote(key.Child)+" DROP FOREIGN KEY "+db.MySQL.Quote(key.Name)); err != nil {
			return dropped, err
		}
		dropped = append(dropped, key.ID())
	}
	return dropped, d.Blame(err)
}

// releaseHome leaves plain lookup tables, and lets Vitess write the broadcast tables.
func (s *sites) releaseHome(ctx context.Context, tables *placement.Tables) error {
	lookups := s.lookupTables(tables)
	triggers, err := s.home.triggerNames(ctx)
	for _, l := range lookups {
		if err == nil && l.isKept(triggers) { // or else an earlier run has done it
			err = l.makeExact(ctx)
		}
	}
	if err != nil {
		return err
	}
	if err := s.setTriggers(ctx, s.home, ownDefiner); err != nil {
		return err
	}
	for _, l := range lookups {
		if err := l.alterIf(ctx, placement.SlotColumn, true, eachOwn("DROP %s")+", DROP "+placement.TurnColumn); err != nil {
			return err
		}
	}
	return nil
}
