package vtgate

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/vschema"
)

const (
	// recordTable and its entry are those of package placement, which lies above the lease stores.
	recordTable = "gormflake_placement"
	recordQuery = "SELECT body FROM %s WHERE name = 'vitess'"

	// otherWait is the time that a keyspace gets which may well be another application's.
	otherWait = 2 * time.Second
)

// Home returns the keyspace whose placement record says that these shards are being handed to Vitess, or have been. It is ""
// for shards that no router has used. It refuses a router's shards that have not been prepared.
func (k *Keyspace) Home(ctx context.Context) (string, error) {
	routed, err := k.Route(ctx, recordTable)
	if err != nil {
		return "", err
	}
	if routed != "" && routed != k.Name {
		found, err := k.isHome(ctx, routed)
		if found {
			return routed, nil
		} else if err != nil && !db.IsMissingTable(err) {
			return "", fmt.Errorf("reading %s in the keyspace %s: %w", recordTable, routed, err)
		}
	}
	// The routing rules may be missing: each ApplyRoutingRules replaces them all.
	for _, name := range slices.Sorted(maps.Keys(k.sharded)) {
		if k.sharded[name] || name == routed {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, otherWait)
		found, _ := k.isHome(limited, name) // most keyspaces have no record
		cancel()
		if found {
			return name, nil
		}
	}
	used, err := k.Has(ctx, recordTable)
	if used {
		err = fmt.Errorf("the shards of the keyspace %s are those of gormflake's router, and vtgate reaches no home database that has been prepared for that keyspace: "+
			"run gormflake vitess prepare, and give Vitess the files that it writes. If the shards are only copies that no router uses, drop %s in each", k.Name, recordTable)
	}
	return "", err
}

func (k *Keyspace) isHome(ctx context.Context, keyspace string) (bool, error) {
	row, err := db.LastRow(ctx, k.pool, fmt.Sprintf(recordQuery, Table(keyspace, recordTable)))
	if row == nil {
		return false, err
	}
	var entry struct{ Keyspace string }
	err = json.Unmarshal([]byte(row[0]), &entry)
	return entry.Keyspace == k.Name, err
}

// Leases returns the keyspace that has the one lease table of a sharded keyspace, or is to get it. It refuses where there
// would be two, since their generators would repeat each other's IDs.
func (k *Keyspace) Leases(ctx context.Context, table string) (string, error) {
	p := leasePlaces{keyspace: k.Name, table: table}
	vindexes, err := k.Vindexes(ctx, k.pool, table)
	if err != nil {
		return "", err
	}
	if p.recorded, err = k.Home(ctx); err != nil {
		return "", err
	}
	if p.routed, err = k.Route(ctx, table); err != nil {
		return "", err
	}
	if p.inShards, err = k.Has(ctx, table); err != nil {
		return "", err
	}
	sharded, exists := k.sharded[vschema.Home]
	p.declared, p.hasHome = vindexes != nil, exists && !sharded
	return p.choose()
}

// leasePlaces is what vtgate has said about a lease table.
type leasePlaces struct {
	keyspace, table string
	// recorded is what Home has returned, and routed what Route has.
	recorded, routed string
	// inShards is true if the table exists there, and declared if their VSchema gives it a vindex.
	inShards, declared bool
	// hasHome is true if there is an unsharded keyspace of the usual name.
	hasHome bool
}

func (p leasePlaces) choose() (string, error) {
	elsewhere := p.routed != "" && p.routed != p.keyspace
	// A DROP TABLE through vtgate would follow the routing rules, to the other table.
	drop := fmt.Sprintf("stop every process that leases from it, wait one lease period, and drop %s in each shard's own MySQL database, not through vtgate", p.table)
	switch {
	case p.inShards && p.recorded != "":
		return "", fmt.Errorf("the leases are in the keyspace %s, and the shards of %s have a second lease table, so IDs could repeat: %s", p.recorded, p.keyspace, drop)
	case p.inShards && elsewhere:
		return "", fmt.Errorf("the shards of %s have a lease table, and a routing rule leads to another in %s, so IDs could repeat: remove the rule, or %s", p.keyspace, p.routed, drop)
	case p.inShards && !p.declared:
		return "", fmt.Errorf(`the shards of %s have the lease table, and the VSchema no longer declares it: put it back, with the vindex xxhash on "node". `+
			"Or, to lease from the keyspace %s instead, %s", p.keyspace, vschema.Home, drop)
	case p.inShards:
		return p.keyspace, nil
	case p.recorded != "":
		return p.recorded, nil
	case elsewhere:
		return p.routed, nil
	case p.hasHome: // also if it is declared, or an older VSchema would bring a second table
		return vschema.Home, nil
	case p.declared:
		return p.keyspace, nil
	}
	return "", fmt.Errorf("the keyspace %s is sharded, and has no place for the leases: add an unsharded keyspace called %s, or a routing rule from %[1]s.%[3]s to an unsharded keyspace",
		p.keyspace, vschema.Home, p.table)
}
