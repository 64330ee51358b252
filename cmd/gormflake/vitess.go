package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/internal/tovitess"
	"github.com/gormflake/gormflake/internal/vschema"
)

// surveyForVitess is replaced by the tests, whose databases are all on one server.
var surveyForVitess = tovitess.Survey

func newVitess() *cobra.Command {
	cmd := &cobra.Command{
		Use: "vitess", Short: "Hand a running cluster to Vitess, with no copy",
		Long: `Hand a running MySQL cluster to Vitess, which takes the shards over where they are.

The order is prepare, Vitess's tablets, a deploy on vtgate, finish. A step reads every row, lists all that
stands in its way, and asks first. It can be killed, and running it again continues it.`,
		Example: "  gormflake vitess prepare --to vitess --account vt\n  gormflake vitess finish --to vitess",
		RunE: func(*cobra.Command, []string) error {
			return errors.New("vitess needs one of the steps prepare and finish (see gormflake vitess --help)")
		},
	}
	var prepare, finish vitessFlags
	first := prepare.command("prepare", "Let routers and vtgate write side by side, and write the files that Vitess needs", prepare.prepare)
	first.Example = "  gormflake vitess prepare --to vitess --account vt --dsn mysql://admin@db0/shop --databases 'mysql://admin@db-{name}/shop'"
	first.Flags().StringVar(&prepare.given.Account, "account", "", "the MySQL `user` that the tablets log in as, and nobody else does")
	first.Flags().StringVar(&prepare.given.Keyspace, "keyspace", "", "the keyspace of the shards, which the application's DSN will name (default app)")
	first.Flags().StringVar(&prepare.given.HomeKeyspace, "home-keyspace", "", "the keyspace of the home database (default "+vschema.Home+")")
	first.Flags().BoolVar(&prepare.undo, "undo", false, "take it back, once the tablets have been stopped")
	last := finish.command("finish", "Shut the routers out for good, so that Vitess can reshard", finish.finish)
	last.Example = "  gormflake vitess finish --to vitess --dsn mysql://admin@db0/shop --databases 'mysql://admin@db-{name}/shop'"
	cmd.AddCommand(first, last)
	return cmd
}

type vitessFlags struct {
	databases databaseFlags
	step      stepFlags
	folder    string
	given     placement.Vitess
	undo      bool
}

func (f *vitessFlags) command(name, short string, step func(*cobra.Command, *sql.DB) error) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: noArguments, RunE: func(cmd *cobra.Command, _ []string) error {
		if f.folder == "" && !f.undo {
			return errors.New("give the folder for Vitess's files with --to")
		}
		defer f.databases.close()
		home, err := f.databases.openHome()
		if err != nil {
			return err
		}
		return adviseDatabases(step(cmd, home))
	}}
	f.databases.register(cmd)
	f.step.register(cmd)
	cmd.Flags().StringVar(&f.folder, "to", "", "the `folder` for Vitess's files, which replace those of an earlier run")
	return cmd
}

func (f *vitessFlags) prepare(cmd *cobra.Command, home *sql.DB) error {
	if f.undo {
		return f.takeBack(cmd, home)
	}
	was, err := vitessEntryOf(cmd, home)
	if err != nil {
		return err
	}
	v := placement.Vitess{
		Keyspace: cmp.Or(f.given.Keyspace, was.Keyspace, "app"), HomeKeyspace: cmp.Or(f.given.HomeKeyspace, was.HomeKeyspace, vschema.Home),
		Account: cmp.Or(f.given.Account, was.Account), Stage: placement.Prepared,
	}
	if was.Stage == placement.Finished {
		return cluster.ErrHandedOver
	} else if v.Account == "" {
		return errors.New("give --account, the MySQL user that Vitess's tablets will log in as")
	}
	facts, err := surveyForVitess(cmd.Context(), home, f.databases.open, v)
	if err != nil {
		return err
	} else if err := refuseHandover(cmd, facts.Obstacles()); err != nil {
		return err
	}
	tablets, err := facts.Tablets(func(d *tovitess.Database) ([]string, error) {
		address, err := f.databases.address(d.Name)
		if d.Home {
			address, err = f.databases.homeAddress()
		}
		if err != nil {
			return nil, err
		}
		return dsn.TabletFlags(address)
	})
	if err != nil {
		return err
	}
	folder, err := f.confirm(cmd, describeTablets(tablets)+"\nFrom then on the cluster refuses moves, new sharded or broadcast tables, changes of unique indexes, "+
		"and programs of an earlier release. --undo takes that back.\nPrepare it for Vitess?")
	if err != nil {
		return err
	}
	defer folder.Close()
	c, _, err := cluster.Attach(cmd.Context(), home, f.databases.open)
	if err != nil {
		return err
	}
	if err := tovitess.Share(cmd.Context(), cluster.Keeper{Cluster: c}, v, f.patience(cmd)); err != nil {
		return err
	}
	facts.Tables = c.Snapshot().Tables
	return f.deliver(cmd, folder, facts, handover{Tablets: tablets})
}

func (f *vitessFlags) takeBack(cmd *cobra.Command, home *sql.DB) error {
	c, _, err := cluster.Attach(cmd.Context(), home, f.databases.open)
	if err != nil {
		return err
	}
	if err := f.step.ask(cmd, "Vitess must not write to the cluster after this. Take the preparation back?"); err != nil {
		return err
	}
	if err := tovitess.Unshare(cmd.Context(), cluster.Keeper{Cluster: c}, f.patience(cmd)); err != nil {
		return err
	}
	return report(cmd, handover{Steps: []tovitess.Step{{Text: "Check the rows.", Commands: []string{"gormflake verify"}}}}, printHandover)
}

func (f *vitessFlags) finish(cmd *cobra.Command, home *sql.DB) error {
	v, err := vitessEntryOf(cmd, home)
	if err != nil {
		return err
	} else if v.Stage == "" {
		return errors.New("the database is not the home of a cluster that has been prepared: check --dsn, or begin with gormflake vitess prepare")
	}
	v.Stage = placement.Finished
	facts, err := surveyForVitess(cmd.Context(), home, f.databases.open, v)
	if err != nil {
		return err
	} else if err := refuseHandover(cmd, facts.Obstacles()); err != nil {
		return err
	}
	question := "No router can use the cluster after this, and there is no way back."
	if keys := facts.KeysToCopies(); keys != nil {
		question += "\nThese foreign keys to broadcast tables are dropped in the shards: " + shell.Printable(strings.Join(keys, ", ")) + "."
	}
	folder, err := f.confirm(cmd, question+"\nHand it to Vitess?")
	if err != nil {
		return err
	}
	defer folder.Close()
	dropped, err := tovitess.Shut(cmd.Context(), home, f.databases.open, f.patience(cmd))
	if err != nil {
		return err
	}
	return f.deliver(cmd, folder, facts, handover{DroppedKeys: dropped})
}

func vitessEntryOf(cmd *cobra.Command, pool *sql.DB) (placement.Vitess, error) {
	entries, err := recordOf(cmd.Context(), pool)
	if err != nil {
		return placement.Vitess{}, err
	}
	return entries.Vitess()
}

// confirm asks, and then opens the folder, so that a wrong one stops the step before it has changed anything.
func (f *vitessFlags) confirm(cmd *cobra.Command, question string) (*os.Root, error) {
	if err := f.step.ask(cmd, question); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(f.folder, 0o755); err != nil { // Vitess runs as another user, and the files have no secret
		return nil, fmt.Errorf("--to: %w", err)
	}
	return os.OpenRoot(f.folder)
}

func (f *vitessFlags) patience(cmd *cobra.Command) admin.Patience {
	return admin.Patience{Limit: f.step.patience, Report: func(obstacle string, failures int) {
		if failures == 1 {
			fmt.Fprintf(cmd.ErrOrStderr(), "Waiting for %s.\n", obstacle)
		}
	}}
}

// deliver writes the files, and prints the result with them.
func (f *vitessFlags) deliver(cmd *cobra.Command, folder *os.Root, facts *tovitess.Facts, result handover) error {
	files, err := facts.Files(result.Tablets)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := folder.WriteFile(file.Name, file.Text, file.Mode); err != nil {
			return fmt.Errorf("the databases are done, but a file is not, so run the step again with another --to: %w", err)
		}
		result.Files = append(result.Files, file.Name)
	}
	result.Vitess, result.Folder, result.Steps = facts.Wanted, f.folder, facts.Steps(f.folder)
	return report(cmd, result, printHandover)
}
