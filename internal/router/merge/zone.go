package merge

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
)

// In the hour that a time zone repeats, MySQL and MariaDB compare a TIMESTAMP by its instant or by its local time, depending on their
// plan. This file refuses the groups and extremes whose parts would then add up to the answer of neither.

// A zone is what is known of the connections' time zone. The zero value takes nothing for granted.
type zone struct {
	fixed bool
	// keepsInstants is true of MariaDB, which goes by local times only for the extremes of a GROUP BY.
	keepsInstants bool
}

var fixedZone = regexp.MustCompile(`^((Etc/)?UTC|[-+]\d+:\d+)$`)

const repeatedHourRemedy = " in an hour that the time zone repeats: connect in UTC, or use the column's UNIX_TIMESTAMP, or CAST it AS DATETIME"

// comparesTimestamps reports whether a key is such a type, and groups are told apart by it or take its MIN or MAX.
func (m *merger) comparesTimestamps(key int) bool {
	return m.Plan.Statement.Dialect == db.MySQL && m.types[key].Name == "TIMESTAMP" && m.Keys[key].Whole && !m.zone.fixed
}

func (m *merger) learnZone(ctx context.Context) error {
	if !slices.ContainsFunc(firstIntegers(len(m.Keys)), m.comparesTimestamps) {
		return nil
	}
	a, err := m.question(ctx, plan.SQL("SELECT IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone), VERSION() LIMIT 1"))
	if err == nil {
		m.zone = zone{fixedZone.MatchString(fmt.Sprintf("%s", a.Rows[0][0])), strings.Contains(fmt.Sprintf("%s", a.Rows[0][1]), "MariaDB")}
	}
	return err
}

// checkGroupedTimes refuses two instants with the same local time. One database may have put both into one of its parts.
func (g grouping) checkGroupedTimes(key int) error {
	if !g.comparesTimestamps(key) || g.Keys[key].Extreme || g.zone.keepsInstants {
		return nil
	}
	instants := map[string]cells.Value{}
	for _, c := range g.column(g.rows, key) {
		local, instant := fmt.Sprint(c[0]), g.types[key].Value(c)
		if other := instants[local]; other != nil && cells.Compare(other, instant) != 0 {
			return g.Plan.CannotMerge("it groups by a TIMESTAMP" + repeatedHourRemedy)
		}
		instants[local] = instant
	}
	return nil
}

// checkExtremeTime refuses a MIN or MAX in a repeated hour if another part has another time in that hour.
func (g grouping) checkExtremeTime(key int, parts []int, winner cells.Cell) error {
	isRepeated := func(c cells.Cell) bool { return session.Integer(c[cells.RepeatedAt]) == 1 }
	if !g.comparesTimestamps(key) || !isRepeated(winner) {
		return nil
	}
	doubtful := slices.ContainsFunc(parts, func(part int) bool {
		c := g.cell(g.rows[part], key)
		return isRepeated(c) && fmt.Sprint(c[0]) != fmt.Sprint(winner[0])
	})
	if g.zone.keepsInstants && g.Groups.By == nil { // unless a formula gets its local time, or a DISTINCT has the parts grouped
		doubtful = g.Keys[key].Computed || slices.ContainsFunc(g.Groups.Values, func(v plan.GroupValue) bool { return v.Distinct != nil })
	}
	if doubtful {
		return g.Plan.CannotMerge("it takes the MIN or MAX of a TIMESTAMP" + repeatedHourRemedy)
	}
	return nil
}
