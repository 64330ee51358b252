package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/reshard"
)

// A Stage is a point of the journey.
type Stage string

// The stages, in their order.
const (
	Unknown Stage = "unknown"
	// Narrow keys are too small for snowflakes, Wide ones are not, and Switched ones get them although they still have a counter.
	Narrow   Stage = "narrow"
	Wide     Stage = "wide"
	Switched Stage = "switched"
	// Keys is one database with snowflake keys. For most applications the journey ends here.
	Keys    Stage = "keys"
	Tagged  Stage = "tagged"
	Moving  Stage = "moving"
	Sharded Stage = "sharded"
	// Prepared is a cluster that routers and vtgate both write, and HandedOver one that is Vitess's alone.
	Prepared   Stage = "prepared"
	HandedOver Stage = "handed over"
)

// Advice is what follows from a state.
type Advice struct {
	Stage   Stage  `json:"stage"`
	Summary string `json:"summary"`
	// Problems need attention, the most urgent first. A step that is merely next is none.
	Problems []Problem `json:"problems"`
	// Next is nil if nothing has to be done. Optional is a way on that nobody has to take.
	Next     *Step `json:"next"`
	Optional *Step `json:"optional"`
}

// A Step is something for the operator to do.
type Step struct {
	// Deploy is true if the application has to be released, ahead of any commands.
	Deploy   bool     `json:"deploy"`
	Text     string   `json:"text"`
	Commands []string `json:"commands,omitempty"`
}

func run(text string, commands ...string) *Step { return &Step{Text: text, Commands: commands} }

func deploy(text string, commands ...string) *Step { return &Step{true, text, commands} }

// Advise decides. The remedy of a problem comes before the journey's own next step.
func Advise(s State) Advice {
	a := journey(s)
	if a.Problems = problems(s); len(a.Problems) > 0 {
		a.Next, a.Optional = cmp.Or(a.Problems[0].remedy, a.Next), nil
	}
	return a
}

// NextOfMigration is the next step for some keys, whatever else is going on. It is nil once they are finished.
func NextOfMigration(m migrations.Status) *Step {
	return keys(State{Dialect: db.MySQL, Leases: true, Migration: m}, m.Keys).Next
}

// journey has one case for each part of the way, the latest first.
func journey(s State) Advice {
	switch {
	case s.Dialect == "":
		return Advice{Stage: Unknown, Summary: "The home database cannot be used, and only it knows the rest."}
	case s.Vitess.Stage != "":
		return vitess(s)
	case s.Move != nil:
		return moving(s)
	case s.IsSplit():
		return sharded(s)
	case s.Generation > 0:
		return tagged(s)
	}
	return keys(s, s.Migration.Keys)
}

const (
	deployPlugin = "Deploy every program that writes with db.Use(gormflake.Plugin), and with sqltype.ID for the keys and the fields that hold them."
	deployTags   = `tag the field that places each row with gormflake:"shard". Deploy with the options gormflake.WithDatabases(open), where open connects to a database by its name, ` +
		"and gormflake.WithRehearsal(). Call gormflake.Check(db, models...) at the start."
	setPattern = "set GORMFLAKE_DATABASES to their DSN, with {name} where they differ"
)

func keys(s State, counted []migrations.Key) Advice {
	waiting := func(step migrations.Step) int {
		return slices.IndexFunc(counted, func(k migrations.Key) bool { return k.Next == step })
	}
	shards := deploy("Only if you outgrow one database: " + deployTags)
	var a Advice
	switch narrow, wide := waiting(migrations.Widen), waiting(migrations.Switch); {
	case s.KeysHidden != "" || len(s.Unread) > 0 && counted == nil:
		return Advice{Stage: Unknown, Summary: "One database. Who assigns its IDs cannot be seen.", Next: run("Ask with an account that has SELECT and TRIGGER on the tables.", "gormflake status")}
	case narrow >= 0 && s.Dialect == db.Postgres:
		a = Advice{Stage: Narrow, Summary: "Some keys are too narrow for snowflakes.",
			Next: run("Change each key that is to get snowflakes, and every column that holds it, with ALTER TABLE ... ALTER COLUMN ... TYPE bigint. That locks the table while it is rewritten. gormflake migrate is only for MySQL and MariaDB.")}
		if s.Leases { // the plugin refuses a narrow key, so these are not its own
			a = Advice{Stage: Keys, Summary: "One database, on which the plugin has run. The keys below are too narrow for it.", Optional: a.Next}
		}
	case narrow >= 0:
		a = Advice{Stage: Narrow, Summary: "AUTO_INCREMENT assigns IDs, in columns that are too narrow for snowflakes.",
			Next:     run("Make them BIGINT. The application goes on working. If it runs AutoMigrate with 32-bit keys, deploy it without that call first, or its next start tries to narrow them again. The step shows its plan, and asks first. To leave some tables alone, name the others with --table.", "gormflake migrate widen"),
			Optional: run("See beforehand what the whole migration changes, and what it costs.", "gormflake migrate plan")}
	case wide >= 0:
		a = Advice{Stage: Wide, Summary: "AUTO_INCREMENT assigns IDs, and the columns are wide enough for snowflakes.",
			Next: run("Once every program that writes has the plugin, and all code can hold an ID of 19 digits, let the plugin take over. From then on, an insert without an ID fails.", "gormflake migrate switch")}
		if counted[wide].DeployFirst {
			a.Next = deploy(deployPlugin+" Old and new processes can run side by side. If a model has a BeforeCreate or BeforeSave hook, use gormflake.New(gormflake.WithHandover()). Then ask again.", "gormflake status")
			a.Optional = run("A plugin with a fixed node or another lease store leaves no sign here. If yours is deployed, go on.", "gormflake migrate switch")
		}
	case waiting(migrations.Finish) >= 0:
		a = Advice{Stage: Switched, Summary: "The plugin assigns the IDs. AUTO_INCREMENT is still there, so gormflake migrate rollback can go back to it.",
			Next:     run("When you no longer need a rollback, drop AUTO_INCREMENT. A move to shards does not need this step.", "gormflake migrate finish"),
			Optional: deploy("Only if you are going on to shards: " + deployTags)}
	case s.Empty:
		a = Advice{Stage: Keys, Summary: "The database has no tables.", Next: deploy("Check the address. If the application is new, start it with db.Use(gormflake.Plugin), and sqltype.ID for its keys.")}
	case !s.Leases && counted == nil && s.Generation == 0:
		a = Advice{Stage: Wide, Summary: "One database, with no key to migrate, and no sign of the plugin.",
			Next: deploy(deployPlugin + " If it has a fixed node or another lease store, it leaves no sign here, and there is nothing to do.")}
	default:
		a = Advice{Stage: Keys, Summary: "One database, with snowflake keys.", Optional: shards}
	}
	if s.Migration.Running {
		a.Next, a.Optional = run("Wait for the migration that is running."), nil
	}
	return a
}

func tagged(s State) Advice {
	// Other tables may keep their counters, and a move leaves behind those that have been switched.
	counted := slices.DeleteFunc(slices.Clone(s.Migration.Keys), func(k migrations.Key) bool {
		isSharded := slices.ContainsFunc(s.Sharded, func(name string) bool { return strings.EqualFold(name, k.Table) })
		return len(s.Migration.Copying) == 0 && (!isSharded || k.Next == "" || k.Next == migrations.Finish)
	})
	if len(counted) > 0 && s.Dialect == db.MySQL {
		return keys(s, counted)
	}
	a := Advice{Stage: Tagged, Summary: "One database has every row. These tables can be split: " + strings.Join(s.Sharded, ", ") + "."}
	switch move := " --from home --to a,b"; {
	case len(s.Sharded) == 0:
		a.Summary, a.Next = "One database has every row, and no table is tagged for shards.", deploy("To split it, "+deployTags)
	case s.Databases[0].Health == Copy:
		a.Optional = run("This database has been renamed or copied. Before it can be split, make it a cluster of its own.", "gormflake accept")
	case unready(s) != nil:
		a.Next = unready(s)
	default:
		a.Optional = run("To split it, create empty databases, here called a and b, and "+setPattern+". The application's WithDatabases has to find them by the same names.",
			"gormflake reshard plan"+move, "gormflake reshard copy"+move)
	}
	return a
}

// unready returns the deploy that a running process needs ahead of a cut-over, or nil.
func unready(s State) *Step {
	for _, p := range s.Processes {
		switch {
		case !p.Running:
		case p.Mode != presence.Following:
			return deploy(fmt.Sprintf("%s has %s, and so cannot follow a move. Deploy it with WithDatabases. A process counts for 30 s after it has stopped.", p.Program, p.Mode))
		case p.Unusable != nil && s.Move != nil:
			return deploy(fmt.Sprintf("%s cannot use the target %s: %s. Mend that, and restart it if an address has changed.", p.Program, p.Unusable[0].Name, p.Unusable[0].Fault))
		case p.Refused != nil && s.Generation == 1:
			return deploy(p.Program + " sends statements that several databases would refuse. Its log has the reasons. Before a split, deploy a build without them.")
		}
	}
	return nil
}

func moving(s State) Advice {
	m := s.Move
	a := Advice{Stage: Moving, Summary: DescribeMove(m.MoveStatus)}
	switch blocked := unready(s); {
	case m.Running:
		a.Next = run("Wait for the step that is running.")
	case m.Stage == reshard.Aborting || m.Diverged:
		a.Next = run("Take the move back. The sources have every row.", "gormflake reshard abort")
	case m.Stage == reshard.Preparing || m.Stage == reshard.Copying:
		a.Next = run("Continue the copy.", "gormflake reshard copy --from "+words(m.From)+" --to "+words(m.To))
	case m.Stage != reshard.Copied:
		a.Next = run("Complete the cut-over now, since statements may be waiting for it.", "gormflake reshard switch")
	default:
		a.Next = cmp.Or(blocked, run("Cut over. The sharded tables stall for a moment, and applications follow with no restart.", "gormflake reshard switch"))
		a.Optional = run("Take the move back instead.", "gormflake reshard abort")
	}
	return a
}

// DescribeMove says how far one has come.
func DescribeMove(m reshard.MoveStatus) string {
	return fmt.Sprintf("The move from %s to %s %s", strings.Join(m.From, ", "), strings.Join(m.To, ", "), progress(m))
}

func progress(m reshard.MoveStatus) string {
	switch m.Stage {
	case reshard.Preparing:
		return "is making the targets' tables."
	case reshard.Copying:
		return fmt.Sprintf("has copied %d rows of about %d.", m.Rows, m.Total)
	case reshard.Copied:
		if m.Backlog != nil {
			return fmt.Sprintf("has copied every row. Applications still use the sources. Changes since then, which the cut-over brings along: %d.", *m.Backlog)
		}
		return "has copied every row. Applications still use the sources."
	case reshard.Switching:
		return "is in the middle of its cut-over."
	case reshard.Publishing:
		return "has cut over, and not every database knows that yet."
	}
	return "is being taken back."
}

func words(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = shell.Word(name)
	}
	return strings.Join(quoted, ",")
}

func sharded(s State) Advice {
	shards := len(slices.DeleteFunc(slices.Clone(s.Databases), func(d Database) bool { return d.Slots == 0 }))
	a := Advice{Stage: Sharded, Summary: fmt.Sprintf("A cluster of %d shards.", shards)}
	if shards == 1 {
		a.Summary = "A cluster of one shard."
	}
	if len(s.Retired) > 0 {
		a.Summary += " The old tables of the last move are still in " + strings.Join(s.Retired, ", ") + "."
		a.Next = run("Check every row, and then drop the old tables.", "gormflake verify", "gormflake reshard finish")
	}
	return a
}

func vitess(s State) Advice {
	const finish = "gormflake vitess finish --to vitess"
	keyspaces := fmt.Sprintf(" Vitess, as the keyspaces %s and %s.", s.Vitess.Keyspace, s.Vitess.HomeKeyspace)
	if s.Vitess.Stage == placement.Finished {
		return Advice{Stage: HandedOver, Summary: "The cluster has been handed to" + keyspaces + " Only Vitess knows its shards now.",
			Optional: run("Complete a finish that was interrupted, or see the last steps again. It needs the shards that were handed over.", finish)}
	}
	a := Advice{Stage: Prepared, Summary: "The cluster is prepared for" + keyspaces + " Routers and vtgate can both write.",
		Next:     run("No router reports. Once the application runs on vtgate, and you need no way back, end the handover.", finish),
		Optional: run("To stay with the router, stop the tablets, and take the preparation back.", "gormflake vitess prepare --undo")}
	if at := slices.IndexFunc(s.Processes, func(p Process) bool { return p.Running && p.Mode != presence.Handover }); at >= 0 {
		a.Next = deploy(s.Processes[at].Program+" still runs with the router. Start Vitess with the files that prepare has written, "+
			"and deploy on vtgate with the plain plugin. When no router is left, end the handover.", finish)
	}
	return a
}
