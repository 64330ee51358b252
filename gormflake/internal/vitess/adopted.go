package vitess

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/vtgate"
	"github.com/gormflake/gormflake/snowflake"
)

const (
	// LeaseTable is that of the default store.
	LeaseTable  = "gormflake_nodes"
	reverseBits = "reverse_bits"
	applyFiles  = "Give Vitess the VSchemas and routing rules that gormflake vitess has written"

	// answerWait is how long a record that may be locked is waited for.
	answerWait = 10 * time.Second
)

// Adopted is a keyspace whose databases were the router's, or still are.
type Adopted struct {
	keyspace *vtgate.Keyspace
	pool     *sql.DB
	// home is the keyspace of the record.
	home     string
	handover placement.Vitess
	entries  placement.Entries
	tables   *placement.Tables
}

// Adopt reads a keyspace's record, and checks Vitess's configuration and the layout against it. It returns nil if the keyspace
// has not come from a router.
func Adopt(ctx context.Context, pool *sql.DB, k *vtgate.Keyspace, layout snowflake.Layout) (a *Adopted, err error) {
	a = &Adopted{keyspace: k, pool: pool}
	if !k.Sharded { // it may be the home keyspace, whose tables get IDs too
		if entry, _ := recordOf(a.pool).ReadEntry(ctx, placement.VitessEntry, false); entry == "" { // most have no record
			return nil, nil
		}
		return a, mismatch(a.read(ctx, layout))
	}
	if a.home, err = k.Home(ctx); a.home == "" {
		return nil, mismatch(err)
	}
	if err := a.checkRoutes(ctx, placement.TableName, LeaseTable); err != nil {
		return nil, mismatch(err)
	}
	if _, err := k.Leases(ctx, LeaseTable); err != nil {
		return nil, mismatch(err)
	}
	if err := a.read(ctx, layout); err != nil {
		return nil, mismatch(err)
	}
	return a, mismatch(a.checkTables(ctx))
}

// RefuseShard refuses a MySQL database that is a shard of a prepared cluster. A plugin would make a second lease table there.
func RefuseShard(ctx context.Context, pool *sql.DB) error {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	entries, _ := recordOf(pool).Read(ctx) // most databases have no record
	handover, _ := entries.Vitess()
	if record, err := entries.Record(); err == nil && handover.Stage != "" && record.SlotsOf(record.Database).Len() > 0 {
		return fmt.Errorf("%w: the database is a shard that has been prepared for Vitess: connect to vtgate's keyspace %s", cluster.ErrMismatch, handover.Keyspace)
	}
	return nil
}

// mismatch gives a refusal the router's error. A fault on the way to vtgate says nothing about the record.
func mismatch(err error) error {
	if err == nil {
		return nil
	} else if db.IsUnreachable(err) {
		return fmt.Errorf("gormflake: %w", err)
	}
	return fmt.Errorf("%w: %w", cluster.ErrMismatch, err)
}

// recordOf reaches a pool's record. In the sharded keyspace a routing rule makes that the home database's.
func recordOf(pool *sql.DB) cluster.Access {
	return (&cluster.Database{Name: placement.HomeName, Index: placement.Home, Pool: pool, Dialect: db.MySQL}).On(nil)
}

func (a *Adopted) read(ctx context.Context, layout snowflake.Layout) (err error) {
	if a.entries, err = recordOf(a.pool).Read(ctx); err != nil {
		return err
	}
	if a.handover, err = a.entries.Vitess(); err != nil {
		return err
	}
	if a.tables, err = a.entries.All([][]string{{strings.ToLower(a.keyspace.Name)}}); err != nil {
		return err
	}
	record, err := a.entries.Record()
	if err != nil {
		return err
	}
	return record.CheckLayout(layout.String())
}

// checkRoutes refuses unless vtgate sends some tables to the home keyspace.
func (a *Adopted) checkRoutes(ctx context.Context, tables ...string) error {
	for _, table := range tables {
		routed, err := a.keyspace.Route(ctx, table)
		if err != nil {
			return err
		} else if routed != a.home {
			return fmt.Errorf("vtgate has no routing rule from %s.%s to %s.%[2]s. %[4]s", a.keyspace.Name, table, a.home, applyFiles)
		}
	}
	return nil
}

func (a *Adopted) checkTables(ctx context.Context) error {
	withRouters := a.handover.Stage == placement.Prepared
	for _, t := range a.tables.All() {
		vindexes, err := a.keyspace.Vindexes(ctx, a.pool, t.Name)
		if err != nil {
			return err
		}
		var claimed []*placement.Unique
		if withRouters {
			claimed = a.tables.Unique(t)
		} else if vindexes == nil { // it may have been dropped since, and vtgate takes no rows for it
			continue
		}
		if err := checkVindexes(t, claimed, vindexes); err != nil {
			return fmt.Errorf("%w. %s", err, applyFiles)
		}
	}
	for _, t := range a.tables.Broadcast() {
		if withRouters {
			if err := a.checkRoutes(ctx, t.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkVindexes refuses vindexes that would miss a table's stored rows, or the values that routers have claimed.
func checkVindexes(t *placement.Table, claimed []*placement.Unique, vindexes []vtgate.Vindex) error {
	switch {
	case vindexes == nil:
		return fmt.Errorf("the VSchema lacks the sharded table %s", t.Name)
	case t.Strays && t.ID.Is(vindexes[0].Columns):
		return fmt.Errorf("the VSchema places %s by %s, and its old IDs do not say where their rows are, so it has to use %s", t.Name, t.ID.Name, t.Key.Name)
	case vindexes[0].Type != reverseBits || !t.Locates(vindexes[0].Columns):
		return fmt.Errorf("the VSchema places %s by %s of %s, and its rows are placed by %s of %s", t.Name, vindexes[0].Type, vindexes[0].Columns, reverseBits, t.Key.Name)
	}
	for _, u := range claimed {
		if !slices.ContainsFunc(vindexes, func(v vtgate.Vindex) bool { return strings.Contains(v.Params, u.Claims) }) {
			return fmt.Errorf("no vindex looks %s up in the routers' table %s, so a value could be stored twice", u, u.Claims)
		}
	}
	return nil
}

// CheckStore refuses another lease store than the recorded one, and records the first. A fixed node's store is "".
func (a *Adopted) CheckStore(ctx context.Context, store string) error {
	recorded := a.entries[placement.StoreEntry]
	if recorded == "" && store != "" {
		err := recordOf(a.pool).Put(ctx, placement.StoreEntry, "", store)
		if err == nil {
			recorded, err = recordOf(a.pool).ReadEntry(ctx, placement.StoreEntry, false)
		}
		if err != nil {
			return fmt.Errorf("gormflake: recording the lease store: %w", err)
		}
	}
	if store == recorded {
		return nil
	}
	own := "leases from " + store
	if store == "" {
		own = "has a fixed node"
	}
	return fmt.Errorf("%w: the cluster's IDs come from the lease store %s, and this process %s, so they could repeat. Give it the store that the routers had, which is the default "+
		"unless they had WithStore, and neither WithNode nor GORMFLAKE_NODE. If the store was replaced on purpose, stop every writer and run: DELETE FROM %s WHERE name = '%s'",
		cluster.ErrMismatch, recorded, own, placement.TableName, placement.StoreEntry)
}
