package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/unique"
	"github.com/gormflake/gormflake/internal/vschema"
)

func newVSchema() *cobra.Command {
	cmd := &cobra.Command{
		Use: "vschema", Short: "Print the VSchema for a new Vitess keyspace", Args: noArguments,
		Long: `Print the VSchema for a new, empty Vitess keyspace, from the record of a database that has not been split, or from --table.

The lease table, the lookup tables and the sources of reference tables belong in the home keyspace.
A cluster that has shards gets its VSchema from gormflake vitess prepare.`,
		Example: "  gormflake vschema --dsn mysql://app@127.0.0.1/app\n  gormflake vschema --table users --table orders=user_id",
	}
	address := cmd.Flags().String("dsn", "", "the database (default $"+dsnVariable+")")
	tables := cmd.Flags().StringArray("table", nil, "a table, as `NAME[=COLUMN]`; the column is id by default. Without --dsn, its unique indexes hold within each shard only")
	home := cmd.Flags().String("home-keyspace", vschema.Home, "the unsharded keyspace")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var described []vschema.Table
		if len(*tables) == 0 || *address != "" {
			db, err := openHomeSQL(*address)
			if err != nil {
				return fmt.Errorf("%w, or name the tables with --table", err)
			}
			defer db.Close()
			if described, err = describeUnsplit(cmd.Context(), db); err != nil {
				return err
			}
		}
		for _, table := range *tables {
			name, column, _ := strings.Cut(table, "=")
			if at := slices.IndexFunc(described, func(t vschema.Table) bool { return t.Name == name }); at >= 0 {
				described[at].Column, described[at].Reference = cmp.Or(column, "id"), false
			} else {
				described = append(described, vschema.Table{Name: name, Column: cmp.Or(column, "id")})
			}
		}
		text, err := vschema.Marshal(described, *home)
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", text)
		}
		return err
	}
	return cmd
}

var errSplit = errors.New("the database is one of a cluster, whose VSchema has to fit its shards, its unique values and its leases. " +
	"gormflake vitess prepare checks those, and writes it")

// describeUnsplit returns the tables of a database that has every row.
func describeUnsplit(ctx context.Context, pool *sql.DB) (described []vschema.Table, err error) {
	entries, err := recordOf(ctx, pool)
	if err != nil {
		return nil, err
	}
	if listed, err := entries.Tables(); err != nil || len(listed) == 0 {
		return nil, cmp.Or(err, errors.New("the database has no sharded table on its placement record, or the account may not read that. Name the tables with --table"))
	}
	if record, err := entries.Record(); err != nil {
		return nil, err
	} else if record.SlotsOf(record.Database) != placement.EverySlot || record.CheckIsHome() != nil {
		if v, _ := entries.Vitess(); v.Stage == placement.Finished { // a damaged entry leaves the other refusal
			return nil, cluster.ErrHandedOver
		}
		return nil, errSplit
	}
	c, _, err := cluster.Attach(ctx, pool, func(string) (*sql.DB, error) { return nil, nil })
	if err != nil {
		return nil, err
	}
	s := c.Snapshot()
	for _, t := range slices.Concat(s.Tables.All(), s.Tables.Broadcast()) {
		// The record of one database lists no unique index, so they are judged as a split would judge them.
		shape, shapeErr := unique.ReadShape(ctx, pool, s.Home.Dialect, t)
		rules, rulesErr := entries.Rules(t.Name)
		if err := cmp.Or(shapeErr, rulesErr); err != nil {
			return nil, fmt.Errorf("table %s: %w", t.Name, err)
		}
		wanted, unfit := shape.Judge(rules, s.Tables.Unique(t))
		if unfit != nil {
			return nil, unfit[0]
		}
		table := vschema.Table{Name: t.Name, Column: t.VindexColumn(), Reference: t.Broadcast}
		for _, u := range wanted {
			if err := u.CheckVindex(); err != nil {
				return nil, err
			}
			table.Unique = append(table.Unique, u.Names())
		}
		described = append(described, table)
	}
	return described, nil
}
