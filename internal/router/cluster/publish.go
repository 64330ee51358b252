package cluster

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

const (
	// publishWait outlasts every look that was sent before a new version was written.
	publishWait = lookLasts + 200*time.Millisecond
	// rangeRows is how many rows one wait for writers reads on MySQL.
	rangeRows = 10_000
)

// Publish makes a change of the home database's record count. Once it has returned, every process goes by the new record, and no
// write of these tables that went by the old one can still commit. It needs every database, and must not be called inside Change.
//
// It fails if a transaction or statement that writes a table stays open for a minute, or on MySQL for innodb_lock_wait_timeout. It does not wait
// for looks until a second process has written "joined" to the record. Processes that may not write that learn of a change up to 10 s late.
func (k Keeper) Publish(ctx context.Context, tables ...string) error {
	alone, err := k.announce(ctx)
	if err != nil {
		return err
	}
	if !alone {
		select {
		case <-time.After(publishWait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return Each(k.Snapshot().Databases(), func(_ int, d *Database) error {
		for _, table := range tables {
			if buried, err := k.HasTombstone(ctx, d, table); buried {
				continue
			} else if err != nil {
				return err
			}
			if err := k.At(d).awaitWriters(ctx, table, rangeRows); err != nil && !db.IsMissingTable(err) {
				return fmt.Errorf("waiting for the open transactions that have written %s. Try again once they have ended: %w", table, err)
			}
		}
		return nil
	})
}

// awaitWriters goes through a table of MySQL in ranges if it can, since a row that has been waited for stays locked until the scan ends.
func (a Access) awaitWriters(ctx context.Context, table string, rows int) error {
	await := func(keys string) error {
		return a.Afresh(ctx, func(tx *sql.Tx) error { return a.Dialect.AwaitWriters(ctx, tx, table, keys) })
	}
	if a.Dialect != db.MySQL {
		return await("")
	}
	if err := a.awaitStatements(ctx, table); err != nil {
		return err
	}
	shape, err := Ask(ctx, a, func(q db.Querier) (schema.Table, error) { return schema.ReadTable(ctx, q, a.Dialect, table) })
	if err != nil {
		return err
	}
	at := slices.IndexFunc(shape.Indexes, func(index schema.Index) bool {
		first := shape.Column(index.Columns[0])
		return index.Primary && first != nil && first.IsInteger()
	})
	if at < 0 {
		return await("")
	}
	key := a.Dialect.Quote(shape.Indexes[at].Columns[0])
	for rest := "TRUE"; ; {
		ends, err := a.Texts(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %[1]s LIMIT 1 OFFSET %[4]d", key, a.Dialect.QuoteTable(table), rest, rows-1))
		if err != nil {
			return err
		} else if len(ends) == 0 {
			return await(rest)
		}
		if err := await(rest + " AND " + key + " <= " + ends[0][0]); err != nil {
			return err
		}
		rest = key + " > " + ends[0][0]
	}
}

// awaitStatements returns once the writes of a table have ended that MySQL was running at its call. One that waits for a lock may have
// no row yet at which a scan would wait. Without PROCESS, an account sees only its own.
func (a Access) awaitStatements(ctx context.Context, table string) error {
	_, table = placement.SplitName(table)
	for began := time.Now(); time.Since(began) < db.WritersWait; time.Sleep(100 * time.Millisecond) {
		running, err := a.Texts(ctx, fmt.Sprintf("SELECT info FROM information_schema.processlist WHERE db = DATABASE() AND info IS NOT NULL AND time >= %d%s",
			time.Since(began)/time.Second, db.NoLimit))
		if !slices.ContainsFunc(running, func(row []string) bool { return slices.Contains(NamesInWrite(a.Dialect, row[0]), table) }) {
			return err
		}
	}
	return fmt.Errorf("a statement has been writing it for over %v", db.WritersWait)
}

// NamesInWrite returns all the names in a statement that may change rows, in lower case, and none for any other.
func NamesInWrite(d db.Dialect, text string) (names []string) {
	tokens := sqlparse.Tokens(d, text)
	isVerb := func(t sqlparse.Token) bool { return t.Is("insert") || t.Is("update") || t.Is("delete") }
	if first := tokens.At(0); !isVerb(first) && !first.Is("replace") && (!first.Is("with") || !slices.ContainsFunc(tokens, isVerb)) {
		return nil
	}
	for _, token := range tokens {
		if token.IsName() {
			names = append(names, token.Value)
		}
	}
	return names
}

// Announce is Publish without its waits, for a change that a process may safely learn of a second later.
func (k Keeper) Announce(ctx context.Context) error {
	_, err := k.announce(ctx)
	return err
}

// announce gives every database the home's record under a new version. It sends none if no other process can be running.
func (k Keeper) announce(ctx context.Context) (alone bool, err error) {
	if k.founded {
		found, err := k.Home().Read(ctx)
		if err != nil {
			return false, k.Home().Blame(err)
		} else if found[placement.JoinedEntry] == "" && found.Version() == 0 {
			return true, k.takeUp(ctx, k.Home(), found)
		}
	}
	if err := k.Refresh(ctx); err != nil {
		return false, err
	}
	s := k.Snapshot()
	var mu sync.Mutex
	// The time keeps a version rising after a restore, too.
	version := max(time.Now().UnixMilli(), s.version+1)
	err = Each(s.Databases(), func(_ int, d *Database) error {
		found, err := k.At(d).Read(ctx)
		mu.Lock()
		defer mu.Unlock()
		version = max(version, found.Version()+1)
		return err
	})
	if err != nil {
		return false, err
	}
	// The entries are read under the version's lock, so that a higher version never has older ones.
	var published placement.Entries
	err = k.Home().underVersion(ctx, func(a Access, found placement.Entries) error {
		published = found
		published[placement.VersionEntry] = strconv.FormatInt(max(version, found.Version()+1), 10)
		return a.WriteEntry(ctx, placement.VersionEntry, published[placement.VersionEntry])
	})
	if err != nil {
		return false, s.Home.Blame(err)
	}
	err = Each(s.Shards, func(_ int, d *Database) error {
		if d != s.Home {
			if err := k.At(d).receive(ctx, published); err != nil {
				return err
			}
		}
		// A move reads the records after it has announced its cut-over, and so gives its targets this version.
		return k.At(d).CheckSteady(ctx)
	})
	if err != nil {
		return false, err
	}
	return false, k.Reread(ctx)
}

// underVersion runs work in a transaction that holds the lock on the version, with the record as it is then.
func (a Access) underVersion(ctx context.Context, work func(Access, placement.Entries) error) error {
	if err := a.Put(ctx, placement.VersionEntry, "", "0"); err != nil {
		return err
	}
	return a.Afresh(ctx, func(tx *sql.Tx) error {
		// Without its Commit, it is read with no lock.
		held := a.In(struct{ db.Querier }{tx})
		if err := held.Exec(ctx, "UPDATE "+placement.TableName+" SET format = format WHERE name = '"+placement.VersionEntry+"'"); err != nil {
			return err
		}
		found, err := held.Read(ctx)
		if err != nil {
			return err
		}
		return work(held, found)
	})
}

// receive takes the broadcast tables, the unique indexes and the version of another record, unless its own is as new.
func (a Access) receive(ctx context.Context, published placement.Entries) error {
	return a.underVersion(ctx, func(a Access, own placement.Entries) (err error) {
		if own.Version() >= published.Version() {
			return nil
		}
		for name, body := range own.ChangesTo(published) {
			switch {
			case err != nil:
			case body == "":
				err = a.DeleteEntry(ctx, name)
			default:
				err = a.WriteEntry(ctx, name, body)
			}
		}
		return err
	})
}

// shareVersion gives some databases the newest of their records.
func shareVersion(ctx context.Context, databases []Access, found []placement.Entries) error {
	var newest placement.Entries
	for _, entries := range found {
		if entries.Version() > newest.Version() {
			newest = entries
		}
	}
	for i, a := range databases {
		if found[i].Version() < newest.Version() {
			if err := a.receive(ctx, newest); err != nil {
				return fmt.Errorf("database %s: %w", a.Name, err)
			}
		}
	}
	return nil
}

// noteJoined tells the process that has set the cluster up that it is no longer alone.
func (k Keeper) noteJoined(ctx context.Context, atHome placement.Entries) error {
	if k.founded || atHome[placement.JoinedEntry] != "" {
		return nil
	}
	if err := k.Home().complete(ctx, placement.JoinedEntry, "true"); err != nil {
		return fmt.Errorf("gormflake: writing the placement record: %w", k.Home().Blame(err))
	}
	return k.Reread(ctx)
}
