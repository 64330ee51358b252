package status

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/reshard"
)

type change func(*State)

func key(table string, state migrations.State, next migrations.Step) change {
	return func(s *State) {
		s.Migration.Keys = append(s.Migration.Keys, migrations.Key{Table: table, Column: "id", State: state, Next: next, DeployFirst: !s.Leases})
	}
}

func withTags(s *State) { s.Generation, s.Sharded, s.Databases[0].Slots = 1, []string{"users"}, 128 }

func split(s *State) {
	s.Generation, s.Sharded = 2, []string{"users"}
	s.Databases = append(s.Databases, Database{Name: "a", Slots: 64, Health: OK}, Database{Name: "b", Slots: 64, Health: OK})
}

func move(stage reshard.Stage, running bool) change {
	return func(s *State) {
		withTags(s)
		s.Databases = append(s.Databases, Database{Name: "a", Target: true, Health: OK})
		s.Move = &Move{reshard.MoveStatus{From: []string{"home"}, To: []string{"a", "b c"}, Stage: stage}, running}
	}
}

func process(p Process) change { return func(s *State) { s.Processes = append(s.Processes, p) } }

func last(health Health) change {
	return func(s *State) { s.Databases[len(s.Databases)-1].Health = health }
}

func withVitess(stage string) change { return func(s *State) { s.Vitess.Stage = stage } }

func noPlugin(s *State) { s.Leases = false }
func postgres(s *State) { s.Dialect = db.Postgres }

func TestAdvise(t *testing.T) {
	narrow, wide, switched := key("users", migrations.Narrow, migrations.Widen), key("users", migrations.Widened, migrations.Switch), key("users", migrations.Switched, migrations.Finish)
	following, copied := presence.Process{Mode: presence.Following}, move(reshard.Copied, false)
	refusals := []presence.Refusal{{Statement: "SELECT"}}
	notOn := func(s *State) { s.NotOn = []string{"the unique index on users (email)"} }
	// Each wants the stage, a ! if something needs attention, and the next step without the word gormflake.
	for name, c := range map[string]struct {
		want    string
		changes []change
	}{
		"home down":          {"unknown! status", []change{last(Down), func(s *State) { s.Dialect = "" }}},
		"empty":              {"keys deploy", []change{noPlugin, func(s *State) { s.Empty = true }}},
		"narrow":             {"narrow migrate widen", []change{noPlugin, narrow}},
		"nearly full":        {"narrow! migrate widen", []change{narrow, func(s *State) { s.Migration.Keys[0].Full = 0.9 }}},
		"partly switched":    {"narrow migrate widen", []change{switched, key("logs", migrations.Narrow, migrations.Widen)}},
		"widening":           {"narrow by hand", []change{narrow, func(s *State) { s.Migration.Copying, s.Migration.Running = []string{"users"}, true }}},
		"finish was killed":  {"switched! migrate finish", []change{switched, func(s *State) { s.Migration.Copying = []string{"users"} }}},
		"widened":            {"wide deploy status", []change{noPlugin, wide}},
		"deployed":           {"wide migrate switch", []change{wide}},
		"switch was killed":  {"wide! migrate switch", []change{key("users", migrations.Interrupted, migrations.Switch)}},
		"switched":           {"switched migrate finish", []change{switched}},
		"no TRIGGER":         {"unknown status", []change{func(s *State) { s.KeysHidden = "denied" }}},
		"finished":           {"keys nothing", []change{key("users", migrations.Finished, "")}},
		"plain keys":         {"keys nothing", nil},
		"no plugin":          {"wide deploy", []change{postgres, noPlugin}},
		"serial":             {"narrow by hand", []change{postgres, noPlugin, narrow}},
		"serial, by choice":  {"keys nothing", []change{postgres, narrow}},
		"tagged":             {"tagged nothing", []change{withTags, switched, key("logs", migrations.Narrow, migrations.Widen)}},
		"tagged early":       {"wide migrate switch", []change{withTags, wide}},
		"no table is tagged": {"tagged deploy", []change{withTags, func(s *State) { s.Sharded = nil }}},
		"only one, renamed":  {"tagged nothing", []change{withTags, last(Copy)}},
		"refusals":           {"tagged deploy", []change{withTags, process(Process{Process: following, Running: true, Refused: refusals})}},
		"old refusals":       {"tagged nothing", []change{withTags, process(Process{Process: following, Refused: refusals})}},
		"copying":            {"moving by hand", []change{move(reshard.Copying, true), notOn}},
		"copy was killed":    {"moving! reshard copy --from home --to a,'b c'", []change{move(reshard.Copying, false)}},
		"copied":             {"moving reshard switch", []change{copied, process(Process{Process: following, Running: true})}},
		"cannot follow":      {"moving deploy", []change{copied, process(Process{Process: presence.Process{Mode: presence.Listed}, Running: true})}},
		"target down":        {"moving! status", []change{move(reshard.Copied, false), last(Down)}},
		"diverged":           {"moving! reshard abort", []change{copied, func(s *State) { s.Move.Diverged = true }}},
		"cut-over killed":    {"moving! reshard switch", []change{move(reshard.Publishing, false), process(Process{Running: true})}},
		"cut over":           {"sharded verify reshard finish", []change{split, func(s *State) { s.Retired = []string{"home"} }}},
		"cluster":            {"sharded nothing", []change{split, key("logs", migrations.Narrow, migrations.Widen)}},
		"prepared":           {"prepared deploy vitess finish --to vitess", []change{split, withVitess(placement.Prepared), process(Process{Process: following, Running: true})}},
		"routers gone":       {"prepared vitess finish --to vitess", []change{split, withVitess(placement.Prepared), process(Process{Process: following})}},
		"handed over":        {"handed over nothing", []change{split, withVitess(placement.Finished)}},
		"restored":           {"sharded! accept verify", []change{split, last(Copy)}},
		"lost cut-over":      {"sharded! reshard rejoin --to c,d", []change{split, last(Copy), func(s *State) { s.Refusal = "run: gormflake reshard rejoin --to c,d" }}},
		"in doubt":           {"sharded! verify", []change{split, func(s *State) { s.Databases[1].InDoubt = []string{"1"} }}},
		"index not on":       {"sharded! verify --repair", []change{split, notOn}},
		"down comes first":   {"sharded! status", []change{split, notOn, last(Silent), func(s *State) { s.Retired = []string{"home"} }}},
	} {
		s := State{Dialect: db.MySQL, Leases: true, Databases: []Database{{Name: "home", Health: OK}}}
		for _, change := range c.changes {
			change(&s)
		}
		a := Advise(s)
		got := string(a.Stage) + strings.Repeat("!", min(len(a.Problems), 1))
		switch {
		case a.Next == nil:
			got += " nothing"
		case a.Next.Deploy:
			got += " deploy"
		case a.Next.Commands == nil:
			got += " by hand"
		}
		if a.Next != nil {
			got += strings.ReplaceAll(strings.Join(a.Next.Commands, ""), "gormflake", "")
		}
		must.Equal(t, name+": "+got, name+": "+c.want)
		if a.Stage == Keys {
			must.True(t, !strings.Contains(fmt.Sprint(a.Summary, a.Next), "shard"), "%s: one database is told to shard", name)
		}
	}
}
