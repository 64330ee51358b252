package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/status"
)

// A standing is what the status command prints.
type standing struct {
	status.Advice
	status.State
}

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show where things stand, and what comes next; reads only", Args: noArguments,
		Long: `Show where things stand, from AUTO_INCREMENT to a cluster, and the command or the deploy that comes next.

It only reads, and exits with 1 if something needs attention. It checks no rows: gormflake verify does.`,
		Example: "  export GORMFLAKE_DSN='mysql://app@db0/shop'\n  gormflake status",
	}
	var databases databaseFlags
	databases.register(cmd)
	timeout := cmd.Flags().Duration("timeout", 3*time.Second, "how long a database may take to answer")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *timeout <= 0 {
			return errors.New("--timeout has to be above 0, such as 5s")
		}
		defer databases.close()
		home, err := databases.openHome()
		if err != nil {
			return err
		}
		state := status.Read(cmd.Context(), home, databases.open, *timeout)
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		advice := status.Advise(state)
		hasFlags := slices.ContainsFunc([]string{"dsn", "database", "databases"}, cmd.Flags().Changed)
		err = report(cmd, standing{advice, state}, func(out io.Writer, s standing) {
			printStanding(out, s)
			if hasFlags && s.Next != nil && s.Next.Commands != nil {
				fmt.Fprintln(out, "\nGive each command the addresses too, or set "+dsnVariable+" and "+databasesVariable+".")
			}
		})
		if err == nil && len(advice.Problems) > 0 {
			err = errors.New("something needs attention")
		}
		return err
	}
	return cmd
}
