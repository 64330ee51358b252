package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// This file is the mover's way to the records. But for checkForUse, it is the only writer of the cluster entries of a settled cluster.

// Connect returns a database that belongs to no snapshot.
func Connect(ctx context.Context, pool *sql.DB, name string) (*Database, error) {
	d := &Database{Name: name, Pool: pool}
	limited, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	if err := d.describe(limited); err != nil {
		return nil, err
	}
	if d.Dialect != db.SQLite {
		return d, nil
	}
	place, err := db.LocateSQLite(ctx, pool)
	if place.File != "" {
		d.server = place.File
	}
	return d, err
}

// Place is the same for two ways to one database.
func (d *Database) Place() string {
	return d.server + " " + strings.Join(d.schemas[:min(1, len(d.schemas))], "")
}

// Stored is what a database has on record.
type Stored struct {
	// Record is nil if no cluster has claimed it.
	Record *placement.Record
	Tables []placement.Table
	// Broadcast and Unique are on the home database's record only.
	Broadcast []placement.Table
	Unique    []*placement.Unique
	// Changing is true while DDL is on its way through the shards.
	Changing bool

	entries placement.Entries
}

// Entry returns the body of one of the mover's own entries, or "".
func (s Stored) Entry(name string) string { return s.entries[name] }

// Vitess returns the entry of a handover to Vitess.
func (s Stored) Vitess() (placement.Vitess, error) { return s.entries.Vitess() }

// Stored reads the record.
func (a Access) Stored(ctx context.Context) (s Stored, err error) {
	if s.entries, err = a.Read(ctx); err != nil {
		return s, err
	}
	if record, err := s.entries.Record(); err == nil {
		s.Record = &record
	} else if !errors.Is(err, placement.ErrNoRecord) {
		return s, err
	}
	for name := range s.entries {
		s.Changing = s.Changing || strings.HasPrefix(name, placement.ChangePrefix)
	}
	broadcast, unique, err := s.entries.Constraints()
	if err != nil {
		return s, err
	}
	s.Broadcast, s.Unique = broadcast, slices.Concat(slices.Collect(maps.Values(unique))...)
	s.Tables, err = placement.MergeTables([]placement.Entries{s.entries})
	return s, err
}

// SetRecord writes the cluster entry.
func (a Access) SetRecord(ctx context.Context, r placement.Record) error {
	return a.set(ctx, placement.ClusterEntry, placement.Encode(r))
}

// SetEntry writes one of the mover's own entries, or removes it if the body is "".
func (a Access) SetEntry(ctx context.Context, name, body string) error {
	if len(body) > math.MaxUint16 && a.Dialect == db.MySQL {
		return fmt.Errorf("the move needs %d bytes on record, and an entry holds %d: there are too many tables", len(body), math.MaxUint16)
	}
	return a.set(ctx, name, body)
}

// RaiseFloor records that a table has strays up to its floor. It never lowers one.
func (a Access) RaiseFloor(ctx context.Context, t placement.Table) error {
	t.Strays = true
	return a.raise(ctx, t)
}

// Share gives each of some databases the tables, the floors, the lease store and the newest version that any of them has on record.
func Share(ctx context.Context, databases []Access) error {
	found, store := make([]placement.Entries, len(databases)), ""
	for i, d := range databases {
		var err error
		if found[i], err = d.Read(ctx); err != nil {
			return fmt.Errorf("database %s: %w", d.Name, err)
		}
		store = max(store, found[i][placement.StoreEntry])
	}
	tables, err := placement.MergeTables(found)
	if err != nil {
		return err
	}
	for i, d := range databases {
		err := d.Put(ctx, placement.StoreEntry, found[i][placement.StoreEntry], store)
		for _, t := range tables {
			switch name := placement.TableEntry(t.Name); {
			case err != nil || found[i][name] == placement.Encode(t):
			case t.Strays:
				err = d.raise(ctx, t)
			default:
				err = d.Put(ctx, name, found[i][name], placement.Encode(t))
			}
		}
		if err != nil {
			return fmt.Errorf("database %s: %w", d.Name, err)
		}
	}
	return shareVersion(ctx, databases, found)
}

// MergeTables returns the tables that any of some records lists, by name, each with the highest floor that one gives it.
func MergeTables(records []Stored) ([]placement.Table, error) {
	all := make([]placement.Entries, len(records))
	for i, record := range records {
		all[i] = record.entries
	}
	return placement.MergeTables(all)
}

// As makes a database from Connect the one with an index in a record that has its names.
func (d *Database) As(r placement.Record, index int) *Database {
	d.takePlace(r, index)
	return d
}
