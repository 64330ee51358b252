package main

import (
	"database/sql"
	"errors"
	"slices"

	"github.com/go-sql-driver/mysql"
	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/migrations"
)

const dsnVariable = "GORMFLAKE_DSN"

func newMigrate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Take a live MySQL or MariaDB database from AUTO_INCREMENT to snowflake keys",
		Long: `Take a live MySQL or MariaDB database from AUTO_INCREMENT to snowflake keys.

The order is plan, widen, a deploy with db.Use(gormflake.Plugin), switch, finish.
A step shows what it will do and asks first. Running it again continues it.`,
		Example: `  export GORMFLAKE_DSN='mysql://admin:secret@127.0.0.1:3306/shop'
  gormflake migrate plan
  gormflake migrate widen --accept-guesses --column notes.target
  gormflake migrate widen --table users --reference audit.user_id=users.id`,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("migrate needs one of the steps plan, widen, switch, rollback, finish, abort, all and status (see gormflake migrate --help)")
		},
	}
	for _, step := range [][2]string{
		{"plan", "Show what would change and what would break; reads only"},
		{"widen", "Make the keys, and every column that holds one, BIGINT"},
		{"switch", "Refuse inserts without an ID, so that the plugin takes over"},
		{"finish", "Drop AUTO_INCREMENT"},
		{"status", "Show how far each table has come; reads only"},
		{"rollback", "Undo switch: the database assigns IDs again"},
		{"abort", "Take back an online copy that is unfinished"},
		{"all", "Widen and finish at once, while nothing is writing"},
	} {
		cmd.AddCommand(newStep(step[0], step[1]))
	}
	return cmd
}

type migrateFlags struct {
	dsn                         string
	tables, references, columns []string
	dismissed                   []string
	acceptGuesses               bool
	online, dropFence, showSQL  bool
	thisDatabaseOnly            bool
	pace                        paceFlags
	step                        stepFlags
	layout                      *layoutFlags
}

func newStep(name, short string) *cobra.Command {
	f := &migrateFlags{online: true}
	cmd := &cobra.Command{
		Use: name, Short: short, Args: noArguments,
		Example: "  gormflake migrate " + name + " --dsn 'admin@tcp(127.0.0.1:3306)/shop' --table users",
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd, name) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dsn, "dsn", "", "the database, in the driver's form or as a mysql:// URL (default $"+dsnVariable+")")
	flags.StringArrayVar(&f.tables, "table", nil, "a table to migrate; repeat it for more (default every AUTO_INCREMENT table)")
	flags.StringArrayVar(&f.references, "reference", nil, "a column that holds a key with no foreign key, as `child.col=parent.id`")
	flags.StringArrayVar(&f.columns, "column", nil, "a column that holds keys and has no single parent, as `table.col`")
	flags.StringArrayVar(&f.dismissed, "dismiss", nil, "a likely reference that holds no key, as `table.col`")
	flags.BoolVar(&f.acceptGuesses, "accept-guesses", false, "confirm every likely reference that the plan lists")
	flags.BoolVar(&f.thisDatabaseOnly, "this-database-only", false, "in a cluster, say that the shards' columns are wide enough for the keys")
	f.step.register(cmd)
	if name == "widen" || name == "finish" || name == "plan" {
		flags.BoolVar(&f.online, "online", true, "copy tables while writes go on; with --online=false, each is copied by ALTER TABLE with its writes blocked")
	}
	if name == "plan" {
		flags.BoolVar(&f.showSQL, "sql", false, "show the SQL of every step")
	}
	if name == "widen" || name == "finish" {
		f.pace.register(cmd)
	}
	if name == "finish" || name == "all" {
		flags.BoolVar(&f.dropFence, "drop-fence", false, "also drop the trigger that refuses inserts without an ID, so that an INSERT IGNORE without an ID stores ID 0")
	}
	f.layout = addLayoutFlags(cmd)
	return cmd
}

func (f *migrateFlags) run(cmd *cobra.Command, name string) error {
	text, err := homeDSN(f.dsn)
	if err != nil {
		return err
	}
	config, err := dsn.MySQL(text)
	if err != nil {
		return err
	}
	config.ReadTimeout = 0 // a copy is silent for as long as it takes
	opts, err := f.options(cmd)
	if err != nil {
		return err
	}
	others := new(databaseFlags)
	defer others.close()
	replicas, err := f.pace.openReplicas(others)
	if err != nil {
		return err
	} else if replicas != nil {
		opts = append(opts, migrations.WithReplicas(f.pace.maxLag, replicas...))
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	m, err := migrations.New(db, opts...)
	if err != nil {
		return err
	}

	ctx := cmd.Context()
	if slices.Contains([]string{"plan", "widen", "switch", "all"}, name) && !f.thisDatabaseOnly {
		if err := checkUnsplit(ctx, db); err != nil {
			return err
		}
	}
	switch name {
	case "plan":
		plans, err := m.Plan(ctx, migrations.Widen, migrations.Switch, migrations.Finish)
		if err != nil {
			return err
		}
		return report(cmd, overviewOf(plans), f.printPlan)
	case "status":
		status, err := m.Status(ctx)
		if err != nil {
			return err
		}
		return report(cmd, status, f.printStatus)
	}
	result, err := m.Run(ctx, migrations.Step(name))
	if err != nil {
		return err
	}
	return report(cmd, result, f.printResult)
}

func (f *migrateFlags) options(cmd *cobra.Command) ([]migrations.Option, error) {
	layout, err := f.layout.layout()
	lines := progressLines{out: cmd.ErrOrStderr()}
	opts := []migrations.Option{
		migrations.WithTables(f.tables...), migrations.WithReferences(f.references...), migrations.WithColumns(f.columns...),
		migrations.WithDismissed(f.dismissed...), migrations.WithLayout(layout), migrations.WithLockPatience(f.step.patience),
		migrations.WithProgress(func(at migrations.Progress) {
			lines.show(at.Doing, admin.Headway{Rows: at.Rows, Total: at.TotalRows, Rate: at.Rate, Left: at.Left})
		}),
		migrations.WithMaxRate(f.pace.rate),
		migrations.WithConfirm(func(p *migrations.Plan) error {
			printQuestion(cmd.ErrOrStderr(), overviewOf([]*migrations.Plan{p}))
			return f.step.ask(cmd, "Run "+string(p.Step)+"?")
		}),
	}
	if f.acceptGuesses {
		opts = append(opts, migrations.WithAcceptedGuesses())
	}
	if f.dropFence {
		opts = append(opts, migrations.WithDropFence())
	}
	if !f.online {
		opts = append(opts, migrations.WithBlockingCopy())
	}
	return opts, err
}
