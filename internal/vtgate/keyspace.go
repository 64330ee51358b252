// Package vtgate asks Vitess's proxy where its tables are.
package vtgate

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

// answerWait is how long a server may take to say what it is.
const answerWait = 10 * time.Second

// A Keyspace is the one that a pool's DSN names.
type Keyspace struct {
	Name    string
	Sharded bool

	pool db.Querier
	// sharded has every keyspace behind the same vtgate.
	sharded map[string]bool
}

// Inspect returns the keyspace of a pool that speaks MySQL, or nil if its server is no vtgate.
func Inspect(ctx context.Context, pool db.Querier) (*Keyspace, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	server, err := db.LastRow(ctx, pool, "SELECT VERSION(), @@version_comment, DATABASE()")
	if err != nil && (ctx.Err() != nil || db.IsUnreachable(err)) {
		return nil, fmt.Errorf("asking the database for its version: %w", err)
	} else if len(server) != 3 || !db.IsVitess(server[0], server[1]) {
		return nil, nil // vtgate answers this question itself, and for every account
	}
	k := &Keyspace{pool: pool, sharded: map[string]bool{}}
	k.Name, _, _ = strings.Cut(server[2], "@") // what follows is a kind of tablet
	if strings.ContainsAny(k.Name, ":/[") {
		return nil, fmt.Errorf("the DSN names the Vitess shard %q, which would get the rows of every other: name only the keyspace", k.Name)
	}
	ranges, err := listShards(ctx, pool)
	if err != nil {
		return nil, err
	}
	for keyspace, names := range ranges {
		k.sharded[keyspace] = len(names) > 1
	}
	// A keyspace with one shard can have a sharded VSchema. An older vtgate cannot say so.
	_ = db.EachText(ctx, pool, func(row []string) {
		k.sharded[row[0]] = k.sharded[row[0]] || row[1] == "true"
	}, "SHOW VSCHEMA KEYSPACES")

	if all := slices.Sorted(maps.Keys(k.sharded)); k.Name == "" && len(all) == 1 {
		k.Name = all[0]
	} else if k.Name == "" {
		return nil, fmt.Errorf("the DSN names none of vtgate's keyspaces %q: give the application's as the database", all)
	}
	k.Sharded = k.sharded[k.Name]
	return k, nil
}

// listShards returns the names of each keyspace's shards, such as "40-80". vtgate answers that itself.
func listShards(ctx context.Context, conn db.Querier) (map[string][]string, error) {
	shards, err := db.Values[string](ctx, conn, "SHOW VITESS_SHARDS")
	if err != nil {
		return nil, fmt.Errorf("asking vtgate for its shards: %w", err)
	}
	ranges := map[string][]string{}
	for _, shard := range shards {
		keyspace, name, _ := strings.Cut(shard, "/")
		ranges[keyspace] = append(ranges[keyspace], name)
	}
	return ranges, nil
}

// slotBound matches the ends of key ranges that lie between two slots: reverse_bits puts a slot's 7 bits first.
var slotBound = regexp.MustCompile(`(?i)^(0|[0-9a-f][02468ace]0*|)$`)

// SplitSlot returns a shard that now has only part of some slot, or "". It asks through conn, which may be a transaction.
func (k *Keyspace) SplitSlot(ctx context.Context, conn db.Querier) (string, error) {
	ranges, err := listShards(ctx, conn)
	if at := slices.IndexFunc(ranges[k.Name], splitsSlot); at >= 0 {
		return ranges[k.Name][at], nil
	}
	return "", err
}

func splitsSlot(shard string) bool {
	from, to, _ := strings.Cut(shard, "-")
	return !slotBound.MatchString(from) || !slotBound.MatchString(to)
}

// Table returns the quoted name of a table in a keyspace.
func Table(keyspace, table string) string {
	return db.MySQL.Quote(keyspace) + "." + db.MySQL.Quote(table)
}

var unknownTable = regexp.MustCompile(`table .*(not found|does not exist|has been disabled)`)

// Route returns the keyspace to which vtgate sends a query of a table, or "" if there is none.
func (k *Keyspace) Route(ctx context.Context, table string) (string, error) {
	var plan struct{ Keyspace struct{ Name string } }
	row, err := db.LastRow(ctx, k.pool, "VEXPLAIN PLAN SELECT 1 FROM "+Table(k.Name, table))
	if err == nil && row != nil {
		err = json.Unmarshal([]byte(row[0]), &plan)
	}
	if err != nil && !unknownTable.MatchString(err.Error()) {
		return "", fmt.Errorf("asking vtgate where %s is: %w", table, err)
	}
	return plan.Keyspace.Name, nil
}

// Has reports whether the keyspace's own databases have a table, whatever the VSchema and the routing rules say.
func (k *Keyspace) Has(ctx context.Context, table string) (bool, error) {
	tables, err := db.Values[string](ctx, k.pool, "SHOW TABLES FROM "+db.MySQL.Quote(k.Name))
	if err != nil {
		return false, fmt.Errorf("listing the tables of the keyspace %s: %w", k.Name, err)
	}
	return slices.Contains(tables, table), nil
}

// A Vindex places or finds a table's rows by some columns.
type Vindex struct{ Columns, Name, Type, Params, Owner string }

// Names returns those of its columns.
func (v Vindex) Names() []string { return strings.Split(v.Columns, ", ") }

// Collation is the one in which vtgate compares a lookup's old text with its new, whatever the column has.
const Collation = "utf8mb4_0900_ai_ci"

// Dropped returns the error for a row of an upsert that vtgate has sent to no shard.
func Dropped(table string) error {
	return fmt.Errorf("vtgate has dropped a row of the upsert into %s, because its lookup does not lead from the row's unique value to the row. "+
		"Use a plain Create for a new row, and Updates for a stored one", table)
}

// Vindexes returns those of a table, of which the first places its rows. There are none if the VSchema lacks the table.
// It asks through conn, which may be a transaction.
func (k *Keyspace) Vindexes(ctx context.Context, conn db.Querier, table string) (all []Vindex, err error) {
	err = db.EachText(ctx, conn, func(row []string) {
		all = append(all, Vindex{Columns: row[0], Name: row[1], Type: row[2], Params: row[3], Owner: row[4]})
	}, "SHOW VSCHEMA VINDEXES ON "+Table(k.Name, table))
	if err != nil && !unknownTable.MatchString(err.Error()) {
		return nil, fmt.Errorf("asking vtgate for the vindexes of %s: %w", table, err)
	}
	return all, nil
}
