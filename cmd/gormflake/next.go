package main

import (
	"bufio"
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

func newNext() *cobra.Command {
	cmd := &cobra.Command{
		Use: "next", Short: "Print new IDs", Args: noArguments,
		Example: "  gormflake next --node 7\n  gormflake next --count 100 --dsn mysql://app@127.0.0.1/shop",
	}
	f, count := addGeneratorFlags(cmd), cmd.Flags().IntP("count", "n", 1, "how many IDs to print")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *count < 1 {
			return fmt.Errorf("--count is %d: it must be at least 1", *count)
		}
		return f.with(cmd, func(g *snowflake.Generator) error {
			out := newStream(cmd, func(out *bufio.Writer, id sqltype.ID) { fmt.Fprintln(out, id) })
			var err error
			for i := 0; err == nil && i < *count; i++ {
				var id sqltype.ID
				id, err = g.Next()
				if err == nil {
					err = cmp.Or(out.add(id), cmd.Context().Err())
				}
			}
			return out.end(err)
		})
	}
	return cmd
}
