package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/query"
	"github.com/gormflake/gormflake/cmd/gormflake/internal/skew"
	"github.com/gormflake/gormflake/sqltype"
)

func newSkew() *cobra.Command {
	cmd := &cobra.Command{
		Use: "skew [FILE]", Short: "Show how evenly IDs would fall over some databases", Args: cobra.MaximumNArgs(1),
		Long: `Show how evenly IDs would fall over some databases.

The spread is uneven if a database's share is over 20% from the mean, and that is more than chance explains.
A file of IDs that a spreadsheet or JavaScript has rounded is refused. If yours really end in zeros, use --table.`,
		Example: "  gormflake skew --databases 8 --dsn mysql://app@127.0.0.1/shop --table orders\n  gormflake skew ids.csv --column user_id",
	}
	flags, layoutFlags, files := cmd.Flags(), addLayoutFlags(cmd), addFileFlags(cmd)
	databases := flags.IntP("databases", "n", 8, "how many databases, from 1 to 128")
	table := flags.String("table", "", "read the IDs from this table, in all of its shards; the default --column is then its shard key, or id")
	var source databaseFlags
	source.registerEach(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		layout, err := layoutFlags.layout()
		if err != nil {
			return err
		}
		tally, err := skew.New(*databases, layout.NodeBits+layout.SequenceBits)
		files.file = cmp.Or(append(args, files.file)...)
		switch {
		case err != nil:
		case *table != "" && files.file != "", *table == "" && source.home != "":
			err = errors.New("give either --table with its --dsn, or a file")
		case *table != "":
			err = withCluster(cmd, &source, func(c *query.Cluster) error { return c.EachID(cmd.Context(), *table, files.column, tally.Add) })
		default:
			err = files.read(cmd, func(text string) error {
				id, err := sqltype.Parse(text)
				tally.Add(id)
				return err
			}, func() {})
		}
		if err != nil {
			return err
		}
		return report(cmd, tally.Report(), printSkew)
	}
	return cmd
}

func printSkew(out io.Writer, r skew.Report) {
	fmt.Fprintln(out, "database       rows")
	for n, rows := range r.Databases {
		fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("%8d %10d %s", n, rows, strings.Repeat("█", int(rows*50/max(slices.Max(r.Databases), 1)))), " "))
	}
	fmt.Fprintf(out, "\n%d rows in %d of 128 slots. The databases have from %.2f to %.2f times the mean: %s.\n", r.Rows, r.SlotsUsed, r.Emptiest, r.Fullest, r.Verdict)
	if r.Remedy != "" {
		fmt.Fprintln(out, r.Remedy)
	}
}
