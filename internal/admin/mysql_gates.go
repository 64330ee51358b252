package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A write also takes a shared lock on the tables that are related to its own by a foreign key. If its transaction then writes to
// one of those while DDL waits for it, the two are in a deadlock, and the server always sacrifices the application. So the
// writers of the related tables are stopped first, each table's by a gate.
//
// A gate is FLUSH TABLES ... WITH READ LOCK on a connection of its own, and needs the RELOAD privilege. Unlike a lock for DDL it
// does not wait for readers, so a transaction that reads and then writes cannot deadlock with it.

// BehindGates runs work while the writers of some MySQL tables are stopped, in their order. It gives ErrLocked as Briefly
// does. If the pool is too small for the gates, it does without them.
func (c *Conn) BehindGates(ctx context.Context, tables []schema.Name, wait time.Duration, work func() error) error {
	gates, err := c.connectGates(ctx, tables, 1, soonIdle) // Briefly needs a connection too
	defer closeAll(gates)
	if errors.Is(err, ErrLongQuery) {
		return fmt.Errorf("%w: %w", ErrLocked, err)
	} else if err != nil {
		return err
	}
	for i, gate := range gates {
		if err := gate.Briefly(ctx, wait, stopWriters(tables[i])); err != nil {
			return err
		}
	}
	return work()
}

// gatePause is the time that LOCK TABLES gets to reach the next gate.
const gatePause = 50 * time.Millisecond

// HoldTable runs work while it has a MySQL table and its parents locked. It waits for each lock for a second.
//
// The server locks tables in the order of their names, while applications write a parent before its children. So each parent
// gets a gate, which opens once LOCK TABLES is waiting at it, ahead of the writers.
func (c *Conn) HoldTable(ctx context.Context, table schema.Name, parents []schema.Name, work func() error) error {
	gates, err := c.connectGates(ctx, parents, 0, usualIdle())
	defer closeAll(gates)
	if err != nil {
		return err
	}
	byName, lock := map[string]*Conn{}, "LOCK TABLES "+table.SQL()+" WRITE"
	for i, gate := range gates {
		byName[parents[i].Schema+"\x00"+parents[i].Table], lock = gate, lock+", "+parents[i].SQL()+" WRITE"
		if err := gate.Exec(ctx, stopWriters(parents[i])); err != nil {
			return err
		}
	}
	var opening sync.WaitGroup
	opening.Go(func() {
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			time.Sleep(gatePause)
			byName[name].Close()
		}
	})
	err = c.Exec(ctx, lock)
	opening.Wait()
	if err != nil {
		return err
	}
	return cmp.Or(work(), c.Exec(ctx, "UNLOCK TABLES"))
}

func stopWriters(table schema.Name) string { return "FLUSH TABLES " + table.SQL() + " WITH READ LOCK" }

// connectGates returns a connection for each table, or none if the pool has no room for them and for some spare ones. After an
// error, it returns those that it has made.
func (c *Conn) connectGates(ctx context.Context, tables []schema.Name, spare int, idle string) (gates []*Conn, err error) {
	const inUse = 2 // this one, and that of LockRun
	if limit := c.pool.Stats().MaxOpenConnections; len(tables) == 0 || limit > 0 && limit < inUse+len(tables)+spare {
		return nil, nil
	}
	if err := c.checkForLongQueries(ctx, tables); err != nil {
		return nil, err
	}
	for range tables {
		gate := &Conn{pool: c.pool, dialect: c.dialect, settings: append(slices.Clip(c.settings), idle)}
		if err := gate.take(ctx); err != nil {
			return gates, err
		}
		gate.server, gates = mysql{gate}, append(gates, gate)
		if err := gate.Pin(ctx); err != nil {
			return gates, err
		}
	}
	return gates, nil
}

func closeAll(gates []*Conn) {
	for _, gate := range gates {
		gate.Close()
	}
}

// ErrLongQuery says that gates cannot be shut yet.
var ErrLongQuery = errors.New("a query has been reading a parent table for over a second")

// checkForLongQueries keeps a gate from being shut during a long query. On MySQL the table would then stay
// closed to everybody until that query ended, even after the gate had given up. MariaDB does not need it.
func (c *Conn) checkForLongQueries(ctx context.Context, tables []schema.Name) error {
	if c.MariaDB {
		return nil
	}
	if running, _, err := c.queriesOn(ctx, tables); err != nil || !running {
		return err
	}
	time.Sleep(time.Second) // one that has just begun may be long too
	_, long, err := c.queriesOn(ctx, tables)
	if long {
		return ErrLongQuery
	}
	return err
}

// queriesOn reports whether another session runs a statement that names one of the tables, and whether one has for a second.
func (c *Conn) queriesOn(ctx context.Context, tables []schema.Name) (running, long bool, err error) {
	err = c.eachStatementOn(ctx, tables, func(_ sqlparse.Run, old bool) { running, long = true, long || old })
	return running, long, err
}

// IsRunningDDL reports whether another MySQL session runs DDL that names one of some tables. Only PROCESS shows other accounts' sessions.
func (c *Conn) IsRunningDDL(ctx context.Context, tables []schema.Name) (running bool, err error) {
	err = c.eachStatementOn(ctx, tables, func(tokens sqlparse.Run, _ bool) {
		running = running || slices.ContainsFunc([]string{"alter", "create", "drop", "rename", "truncate"}, tokens.At(0).Is)
	})
	return running, err
}

func (c *Conn) eachStatementOn(ctx context.Context, tables []schema.Name, visit func(tokens sqlparse.Run, old bool)) error {
	return db.EachText(ctx, c, func(row []string) {
		tokens, database := sqlparse.Tokens(db.MySQL, row[1]), row[2]
		named := func(t schema.Name) bool {
			return tokens.Names(t.Table) && (database == t.Schema || tokens.Names(t.Schema))
		}
		if slices.ContainsFunc(tables, named) {
			visit(tokens, row[0] == "1")
		}
	}, "SELECT time > 0 AND state <> 'Waiting for table metadata lock', info, db FROM information_schema.processlist WHERE info IS NOT NULL AND id <> CONNECTION_ID()")
}
