package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/unique"
	"github.com/gormflake/gormflake/internal/vschema"
)

func newVSchema() *cobra.Command {
	cmd := &cobra.Command{
		Use: "vschema", Short: "Print the Vitess VSchema that places rows as id % 2^k does", Args: noArguments,
		Example: "  gormflake vschema --dsn mysql://app@127.0.0.1/app\n  gormflake vschema --table users --table orders=user_id",
	}
	address := cmd.Flags().String("dsn", "", "the home database; a shard will do if there is no broadcast table or unique index (default $"+dsnVariable+")")
	tables := cmd.Flags().StringArray("table", nil, "a table, as `NAME[=COLUMN]`, in place of the record; the column is id by default")
	home := cmd.Flags().String("home-keyspace", vschema.Home, "the unsharded keyspace, which has the lookup tables and the sources of reference tables")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var described []vschema.Table
		if len(*tables) == 0 || *address != "" {
			db, err := openSQL(dsnOrDefault(*address))
			if err != nil {
				return fmt.Errorf("%w, or name the tables with --table", err)
			}
			defer db.Close()
			recorded, err := cluster.Recorded(cmd.Context(), db)
			if err != nil || len(recorded.All()) == 0 {
				return cmp.Or(err, errors.New("the database has no sharded table on its placement record"))
			}
			// The record of a cluster that is one database lists no unique index.
			if c, _, err := cluster.Attach(cmd.Context(), db, func(string) (*sql.DB, error) { return nil, nil }); err == nil {
				if err := unique.Survey(cmd.Context(), cluster.Keeper{Cluster: c}); err != nil {
					return err
				}
				recorded = c.Snapshot().Tables
			}
			for _, t := range slices.Concat(recorded.All(), recorded.Broadcast()) {
				described = append(described, recorded.ForVitess(t))
			}
		}
		for _, table := range *tables {
			name, column, _ := strings.Cut(table, "=")
			if at := slices.IndexFunc(described, func(t vschema.Table) bool { return t.Name == name }); at >= 0 {
				described[at].Column = cmp.Or(column, "id")
			} else {
				described = append(described, vschema.Table{Name: name, Column: cmp.Or(column, "id")})
			}
		}
		schema, err := vschema.Marshal(described, *home)
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", schema)
		}
		return err
	}
	return cmd
}
