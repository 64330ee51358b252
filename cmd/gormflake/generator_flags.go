package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/redisconfig"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/redisstore"
)

type generatorFlags struct {
	// Nodes are text, since the flag parser would read 010 as 8, which is another host's node.
	node, nodeRange string
	dsn             string
	dsnHasOtherUse  bool
	riskRepeats     bool
	layout          *layoutFlags
}

func addGeneratorFlags(cmd *cobra.Command) *generatorFlags {
	f := &generatorFlags{layout: addLayoutFlags(cmd)}
	cmd.Flags().StringVar(&f.node, "node", "", "a fixed node, by a `number` that no other live process may have")
	cmd.Flags().StringVar(&f.nodeRange, "node-range", "", "lease only from these nodes, as `FIRST-LAST`, if the store's applications do")
	cmd.Flags().StringVar(&f.dsn, "dsn", "", storeHelp)
	cmd.Flags().BoolVar(&f.riskRepeats, "risk-repeated-ids", false, "lease from a Redis server that may forget its leases")
	return f
}

// with runs use with a generator, and hands its lease back afterwards.
func (f *generatorFlags) with(cmd *cobra.Command, use func(*snowflake.Generator) error) error {
	layout, err := f.layout.layout()
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("node") {
		return f.leased(cmd.Context(), []snowflake.Option{snowflake.WithLayout(layout)}, use)
	}
	if f.nodeRange != "" || f.dsn != "" && !f.dsnHasOtherUse {
		return errors.New("--node is a fixed node, and --dsn and --node-range are for leasing one: give one or the other")
	}
	node, err := strconv.ParseInt(f.node, 10, 64)
	if err != nil {
		return fmt.Errorf("--node %q is not a decimal number", f.node)
	}
	g, err := snowflake.New(node, snowflake.WithLayout(layout))
	if err != nil {
		return err
	}
	return errors.Join(use(g), g.Close())
}

func (f *generatorFlags) leased(ctx context.Context, options []snowflake.Option, use func(*snowflake.Generator) error) error {
	text, err := homeDSN(f.dsn)
	if errors.Is(err, errNoDSN) {
		return errors.New("give a store to lease a node from with --dsn, or a node of its own with --node: a guess could repeat IDs")
	} else if err != nil {
		return err
	}
	if f.nodeRange != "" {
		from, to, _ := strings.Cut(f.nodeRange, "-")
		first, firstErr := strconv.ParseInt(from, 10, 64)
		last, lastErr := strconv.ParseInt(to, 10, 64)
		if firstErr != nil || lastErr != nil {
			return fmt.Errorf("--node-range %q is not of the form FIRST-LAST", f.nodeRange)
		}
		options = append(options, snowflake.WithNodeRange(first, last))
	}
	var redisOptions []redisstore.Option
	if f.riskRepeats {
		redisOptions = append(redisOptions, redisstore.WithRiskOfRepeatedIDs())
	}
	store, disconnect, err := openStore(ctx, text, false, redisOptions...)
	if err != nil {
		return err
	}
	defer disconnect()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	g, err := snowflake.Lease(ctx, store, options...)
	if errors.Is(err, redisconfig.ErrMayForget) {
		return fmt.Errorf("%w, which in this command is --risk-repeated-ids", err)
	}
	if err != nil {
		return err
	}
	// A closed pipe becomes an error, rather than an end with the node still held.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)
	return errors.Join(use(g), g.Close())
}
