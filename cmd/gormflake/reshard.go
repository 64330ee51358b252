package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/reshard"
)

func newReshard() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reshard",
		Short: "Split a live database into shards, split those again, or merge them",
		Long: `Split a live MySQL, MariaDB or PostgreSQL database into shards, split those again, or merge them.

The order is a deploy with gormflake.WithDatabases, plan, copy, switch, finish.
A step asks first. It can be killed, and running it again continues it.`,
		Example: `  export GORMFLAKE_DSN='mysql://admin:secret@db0/shop'
  export GORMFLAKE_DSN_A='mysql://admin:secret@db1/shop_a' GORMFLAKE_DSN_B='mysql://admin:secret@db2/shop_b'
  gormflake reshard plan --from home --to a,b
  gormflake reshard copy --from home --to a,b
  gormflake reshard switch`,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("reshard needs one of the steps plan, copy, switch, status, abort, finish and rejoin (see gormflake reshard --help)")
		},
	}
	for _, step := range [][2]string{
		{"plan", "Show what a move would do, and what stands in its way; reads only"},
		{"copy", "Make the targets' tables, copy the rows, catch up and compare checksums"},
		{"switch", "Cut over to the targets"},
		{"finish", "Drop the old tables of the retired databases"},
		{"status", "Show where the cluster is, and what to run next; reads only"},
		{"abort", "Take back a move that has not been switched"},
		{"rejoin", "Bring a home database that has lost a cut-over up to date with the shards"},
	} {
		cmd.AddCommand(newMoveStep(step[0], step[1]))
	}
	return cmd
}

type moveFlags struct {
	databases                 databaseFlags
	from, to, dropKeys, leave []string
	accepted                  []string
	gone                      []string
	dropAllKeys               bool
	ignoreProcesses           bool
	step                      stepFlags
	pace                      paceFlags
	deal                      dealFlags
}

func newMoveStep(name, short string) *cobra.Command {
	f := new(moveFlags)
	cmd := &cobra.Command{
		Use: name, Short: short, Args: noArguments,
		Example: "  gormflake reshard " + name + " --dsn mysql://admin@db0/shop --database a=mysql://admin@db1/shop_a --database b=mysql://admin@db2/shop_b",
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer f.databases.close()
			err := adviseDatabases(f.run(cmd, name))
			switch {
			case errors.Is(err, context.Canceled):
				return fmt.Errorf("%w: run the step again to continue, or see gormflake reshard status", err)
			case db.IsMissingDatabase(err):
				return fmt.Errorf("%w. Check its DSN. A target has to be created first, empty", err)
			}
			return err
		},
	}
	flags := cmd.Flags()
	f.databases.register(cmd)
	f.step.register(cmd)
	if name == "plan" || name == "copy" {
		cmd.Example += " --from home --to a,b"
		flags.StringSliceVar(&f.from, "from", nil, "the shards to take the rows from, as `a[,b]`; an unsharded database is called home")
		flags.StringSliceVar(&f.to, "to", nil, "the new, empty databases, as `c[,d]`")
		f.deal.register(cmd)
		flags.StringArrayVar(&f.dropKeys, "drop-foreign-key", nil, "give up a foreign key that would cross databases, as `table.name`; repeat it for more")
		flags.BoolVar(&f.dropAllKeys, "drop-crossing-foreign-keys", false, "give up every foreign key that the plan lists")
		flags.StringArrayVar(&f.leave, "leave", nil, "let a shard's `table` that is not sharded stay behind; repeat it for more")
	}
	if name == "plan" || name == "copy" || name == "switch" {
		flags.StringArrayVar(&f.accepted, "accept", nil, "accept the finding of this `name`, where the plan offers that; repeat it for more")
		flags.BoolVar(&f.ignoreProcesses, "ignore-processes", false, "go on although a running process is not ready, and accept that its statements fail after the switch")
	}
	if name == "rejoin" {
		cmd.Example += " --to a,b"
		flags.StringSliceVar(&f.to, "to", nil, "the targets of the moves that the home has lost, in their order, as `a[,b]`")
	}
	if name == "abort" || name == "finish" || name == "rejoin" {
		flags.StringSliceVar(&f.gone, "gone", nil, "do without the targets or retired databases that no longer exist, as `a[,b]`")
	}
	if name == "copy" {
		f.pace.register(cmd)
	}
	return cmd
}

func (f *moveFlags) run(cmd *cobra.Command, name string) error {
	home, err := f.databases.openHome()
	if err != nil {
		return err
	}
	opts, err := f.options(cmd)
	if err != nil {
		return err
	}
	m, err := reshard.New(home, func(_ context.Context, name string) (*sql.DB, error) { return f.databases.open(name) }, opts...)
	if err != nil {
		return err
	}
	var result *reshard.Result
	switch ctx := cmd.Context(); name {
	case "plan":
		plan, err := m.Plan(ctx, f.from, f.to)
		if err != nil {
			return err
		}
		return report(cmd, plan, printMovePlan)
	case "status":
		status, err := m.Status(ctx)
		if err != nil {
			return err
		}
		return report(cmd, status, printMoveStatus)
	case "copy":
		result, err = m.Copy(ctx, f.from, f.to)
	case "switch":
		result, err = m.Switch(ctx)
	case "abort":
		result, err = m.Abort(ctx)
	case "rejoin":
		result, err = m.Rejoin(ctx, f.to)
	default:
		result, err = m.Finish(ctx)
	}
	if err != nil {
		return err
	}
	return report(cmd, result, func(out io.Writer, r *reshard.Result) { printMoveResult(out, name, r) })
}

func (f *moveFlags) options(cmd *cobra.Command) ([]reshard.Option, error) {
	lines := progressLines{out: cmd.ErrOrStderr()}
	opts := []reshard.Option{
		reshard.WithDroppedForeignKeys(f.dropKeys...), reshard.WithTablesLeft(f.leave...), reshard.WithAccepted(f.accepted...),
		reshard.WithDatabasesGone(f.gone...), reshard.WithMaxRate(f.pace.rate),
		reshard.WithLockPatience(f.step.patience),
		reshard.WithProgress(func(at reshard.Progress) {
			lines.show(at.Doing, admin.Headway{Rows: at.Rows, Total: at.Total, Rate: at.Rate, Left: at.Left})
		}),
		reshard.WithConfirm(func(question string, plan *reshard.Plan) error {
			if plan != nil {
				printMoveFacts(cmd.ErrOrStderr(), plan)
			}
			return f.step.ask(cmd, question)
		}),
	}
	if f.dropAllKeys {
		opts = append(opts, reshard.WithCrossingForeignKeysDropped())
	}
	if f.ignoreProcesses {
		opts = append(opts, reshard.WithProcessesIgnored())
	}
	deal, err := f.deal.options(cmd)
	if err != nil {
		return nil, err
	}
	opts = append(opts, deal...)
	replicas, err := f.pace.openReplicas(&f.databases)
	if replicas != nil {
		opts = append(opts, reshard.WithReplicas(f.pace.maxLag, replicas...))
	}
	return opts, err
}
