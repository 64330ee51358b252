package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/snowflake"
)

func newNodes() *cobra.Command {
	cmd := &cobra.Command{Use: "nodes", Short: "Show which process has leased which node number", Args: noArguments, Example: "  gormflake nodes --dsn redis://127.0.0.1:6379"}
	address := cmd.Flags().String("dsn", "", storeHelp)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		text, err := homeDSN(*address)
		if err != nil {
			return err
		}
		store, disconnect, err := openStore(cmd.Context(), text, true)
		if err != nil {
			return err
		}
		defer disconnect()
		ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
		defer cancel()
		holders, err := snowflake.Holders(ctx, store)
		if err != nil {
			return err
		}
		return report(cmd, holders, func(out io.Writer, holders []snowflake.Holder) {
			if len(holders) == 0 {
				fmt.Fprintln(out, "No node is leased.")
				return
			}
			table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NODE\tHOST\tPROCESS\tSINCE\tUNTIL\tSTATE")
			for _, h := range holders {
				state := "held"
				if h.Lapsed {
					state = "lapsed"
				}
				fmt.Fprintf(table, "%d\t%s\t%d\t%s\t%s\t%s\n", h.Node, h.Host, h.Process, h.Since.Format(time.RFC3339), h.Until.Format(time.RFC3339), state)
			}
			_ = table.Flush() // the caller's writer keeps its error
		})
	}
	return cmd
}
