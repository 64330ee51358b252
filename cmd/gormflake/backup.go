package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/backup"
	"github.com/gormflake/gormflake/internal/placement"
)

func newBackup() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup", Short: "Dump every database at one moment, or note their log positions", Args: noArguments,
		Long: `Dump every database at one moment while applications run, or note their log positions. It also works without shards.

It needs the server's dump program on the PATH, in a version no older than the server, and an account with these rights:

  MySQL       mysqldump     SELECT, SHOW VIEW, TRIGGER, EVENT, LOCK TABLES and SHOW_ROUTINE; for positions, REPLICATION CLIENT
  MariaDB     mariadb-dump  the first five of those, and SELECT on mysql.proc; for positions, BINLOG MONITOR
  PostgreSQL  pg_dump       to be the applications' role or a superuser, and to read every table

The dump programs get the DSN's TLS settings, and MySQL's read no option file and cannot be used from Windows. On PostgreSQL
a dump has only one schema if the DSN's search_path names one, or if shards share a database.

Commits that span databases wait for 2 s at most, and a wait of over 1 s can fail one with ErrConflict. Only its owner can read
the folder, in which backup.json has each file's SHA-256. A killed backup leaves a folder .NAME.unfinished-*, which you can delete.

To replay a log to a position, use mysqlbinlog --stop-position=OFFSET, with the position's file as the last. On PostgreSQL, set
recovery_target_lsn to the position, and recovery_target_inclusive to off.`,
		Example: "  gormflake backup --to /backups/monday\n  gormflake backup --positions --json",
	}
	var databases databaseFlags
	databases.register(cmd)
	to := cmd.Flags().String("to", "", "the new `folder`, which gets NAME.sql for each database, and exists only once all are whole")
	positions := cmd.Flags().Bool("positions", false, "dump nothing, and print the positions to which the servers' logs can be replayed")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if (*to != "") == *positions {
			return errors.New("give one of --to FOLDER and --positions")
		}
		defer databases.close()
		home, err := databases.openHome()
		if err != nil {
			return err
		}
		source := backup.Source{Home: home, Open: databases.open, Address: func(name string) (string, error) {
			if name == placement.HomeName {
				return databases.homeAddress()
			}
			return databases.address(name)
		}}
		var result *backup.Result
		if *positions {
			result, err = backup.Positions(cmd.Context(), source)
		} else {
			result, err = backup.Dump(cmd.Context(), source, *to)
		}
		if err != nil {
			return adviseDatabases(err)
		}
		return report(cmd, result, printBackup)
	}
	return cmd
}

func printBackup(out io.Writer, r *backup.Result) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if r.Databases[0].File != "" {
		fmt.Fprintln(table, "DATABASE\tFILE\tBYTES")
	} else {
		fmt.Fprintln(table, "DATABASE\tPOSITION")
	}
	for _, d := range r.Databases {
		if d.File != "" {
			fmt.Fprintf(table, "%s\t%s\t%d\n", d.Name, d.File, d.Bytes)
		} else {
			fmt.Fprintln(table, strings.TrimSpace(d.Name+"\t"+d.Position+"\t"+d.GTIDs))
		}
	}
	_ = table.Flush() // the caller's writer keeps its error
	fmt.Fprintf(out, "\nTaken at %s.", r.Time.Format(time.RFC3339))
	if r.HeldMillis > 0 {
		fmt.Fprintf(out, " Commits that span databases were held for %d ms.", r.HeldMillis)
	}
	fmt.Fprintln(out)
	for _, note := range r.Notes {
		fmt.Fprintf(out, "\n%s\n", note)
	}
}
