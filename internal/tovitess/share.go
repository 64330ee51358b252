package tovitess

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

const ownDefiner = "CURRENT_USER"

// Share lets Vitess write beside the routers, which go on meanwhile. It can be run again at any time until Shut. Afterwards the keeper's
// snapshot has the tables as they stay.
func Share(ctx context.Context, k cluster.Keeper, v placement.Vitess, patience admin.Patience) error {
	s, err := lockSites(ctx, k, patience)
	defer s.close()
	if err != nil {
		return err
	}
	if err := refuseObstacles(CheckSharing(ctx, k, v)); err != nil {
		return err
	}
	for _, d := range s.all() {
		if has, _, err := d.hasSession(ctx, v.Account); err != nil {
			return err
		} else if has && k.Snapshot().Tables.Vitess.Stage == "" { // a router with that account could never be shut out
			return fmt.Errorf("%s is already connected to database %s. Give Vitess an account that no router uses, and start the tablets after this step", v.Account, d.Name)
		}
	}
	if err := s.addColumns(ctx, k.Snapshot().Tables); err != nil {
		return err
	}
	// From here on routers change no table's entry, write keyspace IDs, and wait for Vitess's rows.
	v.Stage = placement.Prepared
	if err := k.Home().SetEntry(ctx, placement.VitessEntry, placement.Encode(v)); err != nil {
		return s.home.Blame(err)
	}
	var claimed []string
	for _, l := range s.lookupTables(k.Snapshot().Tables) {
		claimed = append(claimed, l.index.Claims)
	}
	if err := k.Publish(ctx, claimed...); err != nil {
		return err
	}
	if err := refuseObstacles(CheckSharing(ctx, k, v)); err != nil { // an index may have come in the meantime
		return err
	}

	snapshot := k.Snapshot()
	if err := s.addColumns(ctx, snapshot.Tables); err != nil {
		return err
	}
	for _, d := range s.all() {
		if err := s.shareDatabase(ctx, d, snapshot, v.Account); err != nil {
			return err
		}
	}
	for _, l := range s.lookupTables(snapshot.Tables) {
		if err := l.makeExact(ctx); err != nil {
			return err
		}
	}
	return s.dropTombstones(ctx, k)
}

func refuseObstacles(obstacles []string, err error) error {
	if err == nil && obstacles != nil {
		return errors.New(strings.Join(obstacles, "\n"))
	}
	return err
}

// lockSites is lockHome for a cluster that still has its routers.
func lockSites(ctx context.Context, k cluster.Keeper, patience admin.Patience) (*sites, error) {
	snapshot := k.Snapshot()
	s, err := lockHome(ctx, snapshot.Home, patience)
	if err == nil {
		err = k.Reread(ctx)
	}
	switch {
	case err != nil:
		return s, err
	case k.Snapshot().CheckNotHandedOver() != nil:
		return s, k.Snapshot().CheckNotHandedOver()
	case s.entries[cluster.MoveEntry] != "" || s.record.Generation != snapshot.Generation():
		return s, errors.New("a move is under way. Complete it with gormflake reshard, or abort it")
	}
	return s, s.addShards(ctx, snapshot.Copies()...)
}

// shareDatabase makes one database's columns and triggers.
func (s *sites) shareDatabase(ctx context.Context, d site, snapshot *cluster.Snapshot, account string) error {
	var want []trigger
	for _, t := range snapshot.Tables.Broadcast() {
		found, err := schema.ReadTable(ctx, d.conn, db.MySQL, t.Name)
		if err != nil {
			return d.Blame(err)
		}
		var columns []string
		for _, c := range found.Columns {
			if !c.Generated {
				columns = append(columns, c.Name)
			}
		}
		want = append(want, broadcastTriggers(t.Name, columns, account)...)
	}
	if d != s.home {
		for _, t := range snapshot.Tables.All() {
			want = append(want, rowTriggers(t, snapshot.Tables.Unique(t), snapshot.SlotsOf(d.Database), account)...)
		}
		return s.setTriggers(ctx, d, ownDefiner, want...)
	}
	for _, l := range s.lookupTables(snapshot.Tables) {
		want = append(want, claimTriggers(l.index)...)
	}
	return s.setTriggers(ctx, d, ownDefiner, want...)
}

// dropTombstones drops the views that a move has left in the home database. They fail every query, and so Vitess's reading of the schema.
func (s *sites) dropTombstones(ctx context.Context, k cluster.Keeper) error {
	for _, t := range k.Snapshot().Tables.All() {
		found, err := k.HasTombstone(ctx, s.home.Database, t.Name)
		if err != nil {
			return s.home.Blame(err)
		} else if !found {
			continue
		}
		if err := s.change(ctx, s.home, t.Name, "DROP VIEW IF EXISTS "+db.MySQL.Quote(t.Name)); err != nil {
			return err
		}
	}
	return nil
}

// Unshare undoes Share, or what there is of it, once the tablets have stopped. It can be run again.
func Unshare(ctx context.Context, k cluster.Keeper, patience admin.Patience) error {
	s, err := lockSites(ctx, k, patience)
	defer s.close()
	if err != nil {
		return err
	}
	tables := k.Snapshot().Tables
	for _, d := range s.all() {
		if has, _, err := d.hasSession(ctx, tables.Vitess.Account); err != nil {
			return err
		} else if has && tables.Vitess.Stage != "" {
			return fmt.Errorf("%s is still connected to database %s, and nothing would check its writes any more. Stop the tablets first", tables.Vitess.Account, d.Name)
		}
	}
	for _, d := range s.all() {
		if err := s.setTriggers(ctx, d, ownDefiner); err != nil {
			return err
		}
	}
	if err := k.Home().DeleteEntry(ctx, placement.VitessEntry); err != nil {
		return s.home.Blame(err)
	}
	if err := k.Publish(ctx); err != nil { // no router names the column after that
		return err
	}
	for _, l := range s.lookupTables(tables) {
		if err := l.alterIf(ctx, placement.KeyspaceIDColumn, true, "DROP "+placement.KeyspaceIDColumn+", "+eachOwn("ALTER %s DROP DEFAULT")); err != nil {
			return err
		}
	}
	return nil
}
