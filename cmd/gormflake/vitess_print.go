package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/internal/tovitess"
)

// A handover is what a step of gormflake vitess prints.
type handover struct {
	placement.Vitess
	Tablets     []tovitess.Tablet `json:"tablets,omitempty"`
	DroppedKeys []string          `json:"dropped_foreign_keys,omitempty"`
	Folder      string            `json:"folder,omitempty"`
	Files       []string          `json:"files,omitempty"`
	Steps       []tovitess.Step   `json:"steps"`
}

func printHandover(out io.Writer, h handover) {
	switch h.Stage {
	case placement.Prepared:
		fmt.Fprintf(out, "The cluster is prepared for Vitess.\n\n%s", describeTablets(h.Tablets))
	case placement.Finished:
		fmt.Fprintln(out, "The cluster has been handed to Vitess.")
	default:
		fmt.Fprintln(out, "The cluster is not prepared for Vitess, and belongs to the routers alone.")
	}
	if h.DroppedKeys != nil {
		printWrapped(out, "", shell.Printable("These foreign keys were dropped in the shards: "+strings.Join(h.DroppedKeys, ", ")+"."))
	}
	if h.Files != nil {
		fmt.Fprintln(out)
		printWrapped(out, "", shell.Printable("Written to "+h.Folder+": "+strings.Join(h.Files, ", ")+"."))
	}
	fmt.Fprintln(out, "\nNext")
	for i, step := range h.Steps {
		printVitessStep(out, fmt.Sprintf("  %d. ", i+1), step)
	}
}

func printVitessStep(out io.Writer, prefix string, step tovitess.Step) {
	printWrapped(out, prefix, shell.Printable(step.Text))
	for _, command := range step.Commands {
		fmt.Fprintf(out, "%*s  %s\n", len(prefix), "", shell.Printable(command))
	}
}

func describeTablets(tablets []tovitess.Tablet) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DATABASE\tKEYSPACE\tSHARD")
	for _, t := range tablets {
		fmt.Fprintf(table, "%s\t%s\t%s\n", shell.Printable(t.Database), t.Keyspace, t.Range)
	}
	_ = table.Flush() // a Builder takes everything
	return text.String()
}

// refuseHandover prints the obstacles and returns an error, if there are any.
func refuseHandover(cmd *cobra.Command, obstacles []tovitess.Obstacle) error {
	if len(obstacles) == 0 {
		return nil
	}
	err := report(cmd, map[string][]tovitess.Obstacle{"obstacles": obstacles}, func(out io.Writer, _ map[string][]tovitess.Obstacle) {
		for _, o := range obstacles {
			printVitessStep(out, "- ", tovitess.Step{Text: o.Problem + " " + o.Remedy.Text, Commands: o.Remedy.Commands})
			fmt.Fprintln(out)
		}
	})
	if err != nil {
		return err
	}
	return fmt.Errorf("the cluster is not ready, so nothing was changed (obstacles: %d)", len(obstacles))
}
