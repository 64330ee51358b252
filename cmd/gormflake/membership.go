package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// This file is for the commands that work on one database, which may be a part of a cluster.

// recordOf returns a database's placement record. Like the plugin, it takes one that the account may not read for none.
func recordOf(ctx context.Context, pool *sql.DB) (placement.Entries, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	d, err := cluster.Connect(ctx, pool, placement.HomeName)
	if err != nil {
		return nil, err
	}
	found, err := d.On(nil).Read(ctx)
	if db.IsDenied(err) {
		return nil, nil
	}
	return found, err
}

// checkLeasesHere refuses to start a second store of leases in a cluster, whose IDs could repeat those of the applications.
func checkLeasesHere(ctx context.Context, pool *sql.DB) error {
	found, err := recordOf(ctx, pool)
	if err != nil || !found.Settled() {
		return err
	}
	record, err := found.Record()
	if err != nil {
		return err
	}
	if (found[placement.StoreEntry] != "" || record.CheckIsHome() != nil) && db.IsMissingTable(checkTable(ctx, pool, "gormflake_nodes", "node")) {
		return errors.New("the database belongs to a cluster whose leases are not kept there. Give --dsn the applications' store, which by default is the home database")
	}
	return nil
}

// checkUnsplit refuses a migration that would miss the shards.
func checkUnsplit(ctx context.Context, pool *sql.DB) error {
	found, err := recordOf(ctx, pool)
	if err != nil || !found.Settled() {
		return err
	}
	if record, err := found.Record(); err != nil || record.SlotsOf(record.Database) == placement.EverySlot {
		return err
	}
	return errors.New("the database is one of a cluster, and migrate would miss the columns in the others that hold its keys. " +
		"Widen those, and any broadcast table, with gormflake sql --write 'ALTER TABLE ...'. Then pass --this-database-only, and name only home tables with --table")
}
