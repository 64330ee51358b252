package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/router/topology"
	"github.com/gormflake/gormflake/shard"
)

func newVSchema() *cobra.Command {
	cmd := &cobra.Command{
		Use: "vschema", Short: "Print the Vitess VSchema that places rows as id % 2^k does", Args: noArguments,
		Example: "  gormflake vschema --dsn mysql://app@127.0.0.1/shard0\n  gormflake vschema --table users --table orders=user_id",
	}
	address := cmd.Flags().String("dsn", "", "any one shard, whose placement record lists the tables (default $"+dsnVariable+")")
	tables := cmd.Flags().StringArray("table", nil, "a table, as `NAME[=COLUMN]`, in place of the record; the column is id by default")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		columns := map[string]string{}
		if len(*tables) == 0 || *address != "" {
			db, err := openSQL(dsnOrDefault(*address))
			if err != nil {
				return fmt.Errorf("%w, or name the tables with --table", err)
			}
			defer db.Close()
			recorded, err := topology.Recorded(cmd.Context(), db)
			if len(recorded) == 0 {
				return cmp.Or(err, errors.New("the database has no sharded table on its placement record"))
			}
			for _, t := range recorded {
				columns[t.Name] = t.VindexColumn()
			}
		}
		for _, table := range *tables {
			name, column, _ := strings.Cut(table, "=")
			columns[name] = cmp.Or(column, "id")
		}
		schema, err := shard.VSchema(columns)
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", schema)
		}
		return err
	}
	return cmd
}
