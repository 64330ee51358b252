package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

func newAccept() *cobra.Command {
	cmd := &cobra.Command{
		Use: "accept", Short: "Say that restored or renamed databases belong together", Args: noArguments,
		Long: `Say that restored or renamed databases belong together. It lists what it has found, and asks.

If all have their names, they are joined, and the databases that they replace are refused from then on.
If all have been renamed, they become a cluster of their own: restart the applications that run on them.
It cannot tell an idle original from a copy with the same name, so read its list.
Also give it the copies of a move's targets and of retired databases, if there are any.

It changes no row. Run gormflake verify --missing before it, and gormflake verify after. If it stops halfway, run it again.`,
		Example: "  gormflake accept --dsn mysql://app@db0/staging0 --database 1=mysql://app@db1/staging1",
	}
	var databases databaseFlags
	databases.register(cmd)
	var step stepFlags
	cmd.Flags().BoolVarP(&step.yes, "yes", "y", false, "do not ask")
	keepID := cmd.Flags().Bool("keep-id", false, "the renamed databases replace their originals for good, so the cluster stays the one that it was")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		defer databases.close()
		home, err := databases.openHome()
		if err != nil {
			return err
		}
		result, err := cluster.Accept(cmd.Context(), home, databases.open, *keepID, func(found *cluster.Acceptance) error {
			question := "Do these databases belong together? The ones that they replace will be refused from then on."
			if found.NewID {
				question = "Make these databases a cluster of their own, with a new ID?"
			} else if found.Databases[0].Reloaded {
				question = "Should this database hold all the rows? If gormflake reshard has moved them since the dump, answer no, and run gormflake reshard rejoin --to NAMES."
			}
			if slices.ContainsFunc(found.Databases, func(c cluster.Candidate) bool { return c.Apart }) {
				question = "gormflake verify --missing lists what has been lost, and shows less of it once applications run.\n" + question
			}
			return step.ask(cmd, describeCandidates(found)+"\n"+question)
		})
		if errors.Is(err, placement.ErrNoRecord) {
			return fmt.Errorf("%w. Check its address, and that its restore has ended. A database that has never had shards needs no accept", err)
		} else if err != nil {
			return adviseDatabases(err)
		}
		return report(cmd, result, printAccepted)
	}
	return cmd
}

func describeCandidates(found *cluster.Acceptance) string {
	var text strings.Builder
	for _, c := range found.Databases {
		fmt.Fprintf(&text, "Database %s is %q", c.Name, c.Called)
		if c.WasCalled != "" {
			fmt.Fprintf(&text, ", and was %q", c.WasCalled)
		}
		if c.Apart {
			text.WriteString(". It is from another moment than the home database, or from another copy")
		}
		if c.Reloaded {
			text.WriteString(". It has been loaded from a dump")
		}
		text.WriteString(".\n")
	}
	return text.String()
}

func printAccepted(out io.Writer, result *cluster.Acceptance) {
	const next = "Next: gormflake verify, which finds what differs between them."
	switch fmt.Fprintln(out, describeCandidates(result)); {
	case !result.Changed:
		fmt.Fprintln(out, "They belong together already, so there is nothing to do.")
	case result.NewID:
		fmt.Fprintln(out, "They are now a cluster of their own. Restart any application that is running on them.\n"+next)
	default:
		fmt.Fprintln(out, "They now belong together.\n"+next)
	}
}
