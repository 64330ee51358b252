package migrations

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/mysql/live"
	"github.com/gormflake/gormflake/internal/schema"
)

// gatePause is the time that LOCK TABLES gets to reach the next gate.
const gatePause = 50 * time.Millisecond

// parentsOf returns the tables that a table refers to, each before those that refer to it, if the account may
// hold them.
func (v *survey) parentsOf(t *schema.Table) []schema.Name {
	var ordered []schema.Name
	seen := map[schema.Name]bool{t.Name: true}
	var visit func(schema.Name)
	visit = func(name schema.Name) {
		for _, parent := range v.parents[name] {
			if !seen[parent] {
				seen[parent] = true
				visit(parent)
				if slices.Contains(v.parents[t.Name], parent) && v.grants.Allow("LOCK TABLES", schema.Name{Schema: parent.Schema}) {
					ordered = append(ordered, parent)
				}
			}
		}
	}
	if v.grants.Allow("RELOAD", schema.Name{}) {
		visit(t.Name)
	}
	return ordered
}

// holding runs work under LOCK TABLES, and tries again from the start if it meets a long transaction.
//
// The server locks tables in the order of their names, and takes a table's parents along, while applications
// write a parent before its children. That is a deadlock, and the server always sacrifices the application.
// So each parent's writers are stopped first, by a gate on a connection of its own. A gate opens once
// LOCK TABLES is waiting at it, which goes ahead of the writers.
func (s *session) holding(ctx context.Context, table schema.Name, parents []schema.Name, work func(context.Context) error) error {
	if limit := s.db.Stats().MaxOpenConnections; limit > 0 && limit < len(parents)+2 {
		parents = nil
	}
	return s.patiently(ctx, func(ctx context.Context) error {
		if !s.server.mariaDB {
			if err := live.CheckForLongQueries(ctx, s.conn, parents); err != nil {
				return err
			}
		}
		gates, lock := map[string]*sql.Conn{}, "LOCK TABLES "+table.SQL()+" WRITE"
		defer func() {
			for _, gate := range gates {
				db.Discard(gate)
			}
		}()
		for _, parent := range parents {
			gate, err := s.settings.Connect(ctx, s.db)
			if err != nil {
				return err
			}
			gates[parent.Schema+"\x00"+parent.Table], lock = gate, lock+", "+parent.SQL()+" WRITE"
			if err := runAll(ctx, gate, live.Gate(parent)); err != nil {
				return err
			}
		}
		var opening sync.WaitGroup
		opening.Go(func() {
			for _, name := range slices.Sorted(maps.Keys(gates)) {
				time.Sleep(gatePause)
				db.Discard(gates[name])
			}
		})
		err := runAll(ctx, s.conn, lock)
		opening.Wait()
		if err != nil {
			return err
		}
		return cmp.Or(work(ctx), runAll(ctx, s.conn, "UNLOCK TABLES"))
	})
}

func runAll(ctx context.Context, conn *sql.Conn, statements ...string) error {
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
