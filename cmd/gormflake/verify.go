package main

import (
	"bufio"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/verify"
)

func newVerify() *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify", Short: "Check that a cluster's rows, schemas and records are as they should be", Args: noArguments,
		Long: `Check that a cluster's rows, schemas and records are as they should be. Applications can go on working.

Each finding says what to do, and the command exits with 1 while any remains. With --repair it also
  - lets look-ups find the rows whose IDs do not lead to their database, such as those from before a migration,
  - turns new unique indexes on, and mends the home database's lists of unique values,
  - makes the copies of broadcast tables equal, and
  - creates the tables that atomic commits need.`,
		Example: "  gormflake verify --dsn mysql://app@db0/shard0 --database 1=mysql://app@db1/shard1",
	}
	var databases databaseFlags
	databases.register(cmd)
	repair := cmd.Flags().Bool("repair", false, "mend what can be mended; without it, only the transactions that dead processes left are finished")
	overwrite := cmd.Flags().Bool("overwrite-copies", false, "with --repair, also delete the broadcast rows that the home database lacks, with their cascades, and undo the writes that it has lost")
	missing := cmd.Flags().Bool("missing", false, "only list what a restored database has lost, as far as the others know; it writes nothing, and works before accept")
	cmd.MarkFlagsMutuallyExclusive("missing", "repair")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *overwrite && !*repair {
			return errors.New("--overwrite-copies needs --repair")
		}
		defer databases.close()
		home, err := databases.openHome()
		if err != nil {
			return err
		}
		if *missing {
			return listMissing(cmd, home, databases.open)
		}
		found, err := verify.Run(cmd.Context(), home, databases.open, verify.Options{Repair: *repair, OverwriteCopies: *overwrite, RequireCommitTables: true})
		if err != nil {
			return adviseDatabases(err)
		}
		delete(databases.unused, found.Home)
		if unused := slices.Sorted(maps.Keys(databases.unused)); unused != nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "The cluster has no database called %s, which was not read.\n", strings.Join(unused, " or "))
		}
		if err := report(cmd, found, printVerified); err != nil || found.Open() == 0 {
			return err
		}
		return fmt.Errorf("the cluster is not in order (findings: %d)", found.Open())
	}
	return cmd
}

func listMissing(cmd *cobra.Command, home *sql.DB, open func(name string) (*sql.DB, error)) error {
	out := newStream(cmd, func(out *bufio.Writer, f verify.Finding) { fmt.Fprintln(out, f) })
	if err := verify.Missing(cmd.Context(), home, open, out.add); err != nil || out.begun {
		return out.end(adviseDatabases(err))
	}
	return report(cmd, []verify.Finding{}, func(out io.Writer, _ []verify.Finding) {
		fmt.Fprintln(out, "No database knows of anything that another has lost.")
	})
}

func printVerified(out io.Writer, r *verify.Report) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TABLE\tROWS\tFEWEST IN A SHARD\tMOST")
	for _, t := range r.Tables {
		counts, total := slices.Sorted(maps.Values(t.Rows)), int64(0)
		for _, n := range counts {
			total += n
		}
		if len(counts) > 0 {
			fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", t.Name, total, counts[0], counts[len(counts)-1])
		}
	}
	_ = table.Flush() // the caller's writer keeps its error
	for _, index := range r.Indexes {
		state := "being turned on"
		if index.Ready {
			state = "on"
		}
		fmt.Fprintf(out, "\nThe unique index on %s is %s.\n", index.Name, state)
		if index.Stale > 0 {
			fmt.Fprintf(out, "Its list has values that no row has any more, which do no harm: %d found, %d removed.\n", index.Stale, index.Swept)
		}
	}
	if len(r.Broadcast) > 0 {
		fmt.Fprintf(out, "\nThe copies of these broadcast tables were compared: %s.\n", strings.Join(r.Broadcast, ", "))
	}
	for _, o := range r.Orphans {
		fmt.Fprintf(out, "\nThe foreign key %s was given up in a move. Orphans, which refer to no row of %s: %d.\n", o.Key, o.Parent, o.Rows)
	}
	if r.Finished > 0 {
		fmt.Fprintf(out, "\nPrepared transactions that their writers had left, and that are now finished: %d.\n", r.Finished)
	}
	for _, f := range r.Findings {
		fmt.Fprintf(out, "\n%s\n", f)
	}
	if r.Home != placement.HomeName {
		fmt.Fprintf(out, "\nDatabase %s was taken for the home database. If that is another one, it was not checked: give it as --dsn.\n", r.Home)
	}
	if len(r.Findings) == 0 {
		fmt.Fprintf(out, "\nThe shards (%d) agree, and every row is in its place.\n", len(r.Databases))
	}
}
