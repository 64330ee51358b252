package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/query"
	"github.com/gormflake/gormflake/cmd/gormflake/internal/rowprint"
)

func newSQL() *cobra.Command {
	cmd := &cobra.Command{
		Use: "sql STATEMENT", Short: "Run one statement over all shards",
		Long: `Run one statement over all shards, or on a plain database.

Without --write it takes only SHOW, EXPLAIN, DESCRIBE or a query that locks no rows, and runs that in read-only transactions.
DDL runs in one shard after another. A new table goes to the home, since only an application can declare a sharded one.

A whole table ends with its number of rows. After a failure it ends with INCOMPLETE, and a JSON array is left open.
In JSON, a BIGINT or a decimal is a string, and binary data is {"hex":"00ff"}.`,
		Example: `  gormflake sql 'SELECT status, COUNT(*) FROM orders GROUP BY status'
  gormflake sql --write 'CREATE INDEX by_total ON orders (total)'
  gormflake sql --on a 'EXPLAIN SELECT * FROM orders WHERE total > 100'
  gormflake sql --json -- "$(cat report.sql)"   # after --, it may start with a comment`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("sql takes one statement, in quotes (see gormflake sql --help)")
			}
			return nil
		},
	}
	var databases databaseFlags
	var step stepFlags
	var options query.Options
	databases.register(cmd)
	flags := cmd.Flags()
	write := flags.Bool("write", false, "let the statement change rows or tables")
	flags.BoolVarP(&step.yes, "yes", "y", false, "do not ask")
	flags.StringVar(&options.On, "on", "", "run it only in the database of this `NAME`, on the rows that are there")
	flags.IntVar(&options.MergeLimit, "merge-limit", 10_000, "the most `rows` to hold in memory, for groups or for an order that cannot be streamed")
	flags.BoolVar(&options.PartialCommits, "partial-commits", false, "commit in one database after another, and accept that a crash can leave half of the write")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		printRows := func(rows *sql.Rows) error {
			if wantsJSON(cmd) {
				return rowprint.JSON(cmd.OutOrStdout(), rows)
			}
			return rowprint.Table(cmd.OutOrStdout(), rows)
		}
		return withCluster(cmd, &databases, func(c *query.Cluster) error {
			if err := c.Set(options); err != nil {
				return err
			} else if !*write {
				return c.Query(cmd.Context(), args[0], printRows)
			}
			written, err := c.Write(cmd.Context(), args[0], func(names []string) error {
				fmt.Fprintf(cmd.ErrOrStderr(), "The statement goes to %s.\n", listDatabases(names))
				return step.ask(cmd, "Run it?")
			})
			if err != nil {
				return err
			}
			return printWritten(cmd, written, printRows)
		})
	}
	return cmd
}

func listDatabases(names []string) string {
	if len(names) == 1 {
		return "database " + rowprint.Escape(names[0])
	}
	return fmt.Sprintf("%d databases: %s", len(names), rowprint.Escape(strings.Join(names, ", ")))
}

// printWritten prints each result that a statement has returned, or else what it has done.
func printWritten(cmd *cobra.Command, written query.Written, printRows func(*sql.Rows) error) error {
	if rows := written.Rows; rows != nil {
		defer rows.Close()
		printed := false
		for more := true; more; more = rows.NextResultSet() {
			if names, _ := rows.Columns(); len(names) > 0 { // Err has any error
				if err := printRows(rows); err != nil {
					return err
				}
				printed = true
			}
		}
		if err := cmp.Or(rows.Err(), rows.Close()); err != nil || printed {
			return err
		}
	}
	return report(cmd, written, func(out io.Writer, w query.Written) {
		fmt.Fprintf(out, "Done in %s.\n", listDatabases(w.Databases))
		if w.Affected != nil {
			fmt.Fprintf(out, "Rows affected: %d.\n", *w.Affected)
		}
	})
}

// withCluster opens the cluster, or the plain database, that the flags lead to.
func withCluster(cmd *cobra.Command, databases *databaseFlags, use func(*query.Cluster) error) error {
	defer databases.close()
	home, err := databases.openHome()
	if err != nil {
		return err
	}
	c, err := query.Open(cmd.Context(), home, databases.open)
	if err == nil {
		err = use(c)
	}
	if err != nil {
		return queryError{adviseDatabases(err)}
	}
	return nil
}

// A queryError is an error of the router or of a server, which may quote a stored value.
type queryError struct{ cause error }

func (e queryError) Error() string { return rowprint.Escape(query.Reword(e.cause.Error())) }
func (e queryError) Unwrap() error { return e.cause }
