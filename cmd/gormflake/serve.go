package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/idserver"
	"github.com/gormflake/gormflake/keygen"
	"github.com/gormflake/gormflake/snowflake"
)

const tokenVariable = "GORMFLAKE_TOKEN"

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve IDs over HTTP, for other languages", Args: noArguments,
		Long: `Serve IDs over HTTP, for other languages.

  GET /id, /ids?count=N          JSON, with IDs as strings
  GET /api/snowflake/get/{key}   plain text, as Leaf
  GET /api/segment/get/{key}     the same from --segment-table
  GET /health, /metrics

With ` + tokenVariable + ` set, all but /health need it as a bearer token.
Without it, the address must be a loopback one.`,
		Example: "  gormflake serve --dsn mysql://app@127.0.0.1/shop --segment-table leaf_alloc",
	}
	f, flags := addGeneratorFlags(cmd), cmd.Flags()
	listen, maxBatch := flags.String("listen", "127.0.0.1:8080", "the address to listen on"), flags.Int("max-batch", 10_000, "the most IDs in one request")
	segments := flags.String("segment-table", "", "a table of --dsn with Leaf's columns, such as leaf_alloc")
	open := flags.Bool("open-to-anyone", false, "listen on an address that other hosts can reach, with no token")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config := idserver.Config{Token: os.Getenv(tokenVariable), MaxBatch: *maxBatch}
		if *maxBatch < 1 || *maxBatch > 1_000_000 {
			return fmt.Errorf("--max-batch is %d: it must be from 1 to 1000000", *maxBatch)
		}
		// The address that is checked is the one that is listened on, even if a name resolves differently later.
		address, err := net.ResolveTCPAddr("tcp", *listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		if !address.IP.IsLoopback() && config.Token == "" && !*open {
			return fmt.Errorf("--listen %q is open to other hosts, and anyone there could use up IDs: set %s, listen on 127.0.0.1, or pass --open-to-anyone", *listen, tokenVariable)
		}
		if *segments != "" {
			db, err := openHomeSQL(f.dsn)
			if err != nil {
				return err
			}
			defer db.Close()
			db.SetMaxOpenConns(8)
			if err := checkTable(cmd.Context(), db, *segments, "biz_tag, max_id, step"); err != nil {
				return err
			}
			f.dsnHasOtherUse = true
			config.Segment = func(ctx context.Context, tag string) (*keygen.Counter, error) {
				return keygen.LeafSegments(ctx, db, *segments, tag)
			}
		}
		return f.with(cmd, func(g *snowflake.Generator) error {
			listener, err := net.ListenTCP("tcp", address)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "listening on http://%s with node %d\n", listener.Addr(), g.Node())
			config.Generator = g
			server, failure := idserver.New(config), make(chan error, 1)
			go func() { failure <- server.Serve(listener) }()
			select {
			case err := <-failure:
				return err
			case <-cmd.Context().Done():
			}
			ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
			defer cancel()
			return errors.Join(server.Shutdown(ctx), server.Close())
		})
	}
	return cmd
}
