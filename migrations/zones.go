package migrations

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// A copy of a table depends on the session's time zone in two ways that pull against each other.
//
// MySQL copies a TIMESTAMP by way of local time. Where clocks go back, two moments have one local time, and one
// of them is lost. A session in UTC avoids that, so UTC is the default.
//
// But both servers compute generated columns and indexes anew, and DATE(ts) in UTC may be another day than it
// was for the writer. So a table that derives something from a TIMESTAMP is copied in a zone that has been shown,
// row by row, to change nothing. If there is none, the table is refused.

const utc = "+00:00"

// A zone is a value of time_zone.
type zone struct {
	name string
	// fixed is true if its clocks have never been changed, and seasonal if they are changed this year.
	fixed, seasonal bool
}

var utcZone = zone{name: utc, fixed: true}

func readZone(ctx context.Context, conn *admin.Conn, name string) (zone, error) {
	row, err := db.LastRow(ctx, conn, fmt.Sprintf(`SELECT IF(%[1]s = 'SYSTEM', @@system_time_zone, %[1]s),
		TIME(CONVERT_TZ(MAKEDATE(YEAR(NOW()), 15), '+00:00', %[1]s)) <> TIME(CONVERT_TZ(MAKEDATE(YEAR(NOW()), 195), '+00:00', %[1]s))`, db.MySQLString(name)))
	if err != nil {
		return zone{}, fmt.Errorf("reading the time zone %s: %w", name, err)
	}
	fixed := strings.HasPrefix(name, "+") || strings.HasPrefix(name, "-") || row[0] == "UTC"
	return zone{name: name, fixed: fixed, seasonal: row[1] == "1"}, nil
}

func setZone(name string) string { return "SET time_zone = " + db.MySQLString(name) }

// around returns statements that run in this zone, and leave the session in UTC.
func (z zone) around(statements ...string) []string {
	if z.name == utc {
		return statements
	}
	return slices.Concat([]string{setZone(z.name)}, statements, []string{setZone(utc)})
}

// inZone is around for work that is more than a list of statements.
func inZone(ctx context.Context, conn *admin.Conn, z zone, work func() error) error {
	if z.name == utc {
		return work()
	}
	if err := conn.Exec(ctx, setZone(z.name)); err != nil {
		return err
	}
	err := work()
	return cmp.Or(err, conn.Exec(context.WithoutCancel(ctx), setZone(utc)))
}

// A zoneChoice says how a table can be copied without a change to its values.
type zoneChoice struct {
	zone zone
	// hazards are those that no row had when the zone was chosen.
	hazards []hazard
	// index is one that is computed from local time. Nothing shows whether the zone is right for it.
	index string
	// refusal is set if no zone will do.
	refusal string
}

// movesTimestamps reports whether a copy in this zone may move a TIMESTAMP.
func (s server) movesTimestamps(z zone) bool { return !s.mariaDB && !z.fixed }

// chooseZones finds a zone for each table that these steps copy. It keeps what an earlier survey has found,
// since a choice reads a whole table, and is checked again just before the copy.
func (r surveyor) chooseZones(ctx context.Context) error {
	v := r.survey
	v.zones = map[schema.Name]zoneChoice{}
	if r.earlier != nil {
		maps.Copy(v.zones, r.earlier.zones)
	}
	for _, t := range v.copiedBy(slices.DeleteFunc(slices.Clone(r.steps), func(step Step) bool { return r.config.copiesOnline(step, v.server) })) {
		if _, done := v.zones[t.Name]; done {
			continue
		}
		choice, err := r.chooseZone(ctx, t)
		if err != nil {
			return err
		}
		v.zones[t.Name] = choice
	}
	return nil
}

// copiedBy returns the tables that these steps may copy. Only InnoDB sets a counter without a copy.
func (v *survey) copiedBy(steps []Step) (tables []*schema.Table) {
	has := func(step Step) bool { return slices.Contains(steps, step) }
	for _, c := range v.holders {
		if c.Narrow() && (has(Widen) || has(All) || has(Finish)) {
			tables = append(tables, c.Table)
		}
	}
	for _, k := range v.keys {
		if k.Table.Counter != nil && (has(Finish) || has(All) || !k.Table.InnoDB && (has(Widen) || has(Rollback))) {
			tables = append(tables, k.Table)
		}
	}
	return tables
}

func (r surveyor) chooseZone(ctx context.Context, t *schema.Table) (zoneChoice, error) {
	server := r.survey.server
	derived, index := derivedFromLocalTime(t)
	if len(derived) == 0 && index == "" {
		return zoneChoice{zone: utcZone}, nil
	}
	candidates := server.zones[:1] // an index cannot be compared with its rows, so it stays in the writers' zone
	var failures []string
	if index == "" {
		candidates = append(slices.Clone(server.zones), utcZone)
	}
	for _, z := range slices.Compact(candidates) {
		hazards := slices.Concat(derived, movingDefaults(t))
		if server.movesTimestamps(z) {
			hazards = append(repeatedHours(t), hazards...)
		}
		harm, err := r.findHarmIn(ctx, z, t.Name, hazards)
		if harm == "" {
			return zoneChoice{zone: z, hazards: hazards, index: index}, err
		}
		failures = append(failures, "in the time zone "+z.name+" "+harm)
	}
	if index != "" {
		failures = append(failures, "in any other the index "+readable(index)+" might no longer match its rows")
	}
	return zoneChoice{zone: utcZone, refusal: strings.Join(failures, ", and ")}, nil
}

func (r surveyor) findHarmIn(ctx context.Context, z zone, table schema.Name, hazards []hazard) (harm string, err error) {
	err = inZone(ctx, r.conn, z, func() error {
		harm, err = findHarm(ctx, r.conn, table, hazards)
		return err
	})
	return harm, err
}

// findHarm says what a copy in the session's zone would do to the table's definition or to some row, or returns "".
// It may read the whole table.
func findHarm(ctx context.Context, conn *admin.Conn, table schema.Name, hazards []hazard) (string, error) {
	ofDefinition := slices.DeleteFunc(slices.Clone(hazards), func(h hazard) bool { return !h.ofDefinition })
	ofRows := slices.DeleteFunc(slices.Clone(hazards), func(h hazard) bool { return h.ofDefinition })
	harm, err := firstHarm(ctx, conn, "DUAL", ofDefinition)
	if harm == "" && err == nil {
		harm, err = firstHarm(ctx, conn, table.SQL()+" USE INDEX ()", ofRows)
	}
	if err != nil {
		return "", fmt.Errorf("checking what a copy would do to %s: %w", table.SQL(), err)
	}
	return harm, nil
}

func firstHarm(ctx context.Context, conn *admin.Conn, from string, hazards []hazard) (harm string, err error) {
	if len(hazards) == 0 {
		return "", nil
	}
	which := "CASE"
	for _, h := range hazards {
		which += " WHEN " + h.condition + " THEN " + db.MySQLString(h.harm)
	}
	which += " END"
	err = db.EachText(ctx, conn, func(row []string) { harm = row[0] },
		fmt.Sprintf("SELECT %s FROM %s WHERE %[1]s IS NOT NULL LIMIT 1", which, from))
	return harm, err
}

// zoneFor returns how a table is to be copied, and blocks the plan if it cannot be.
func (p planner) zoneFor(t *schema.Table) zoneChoice {
	choice := p.survey.zones[t.Name]
	if choice.refusal != "" {
		p.block("%s cannot be copied unchanged: %s. If its writers use another zone, add that to the DSN, as in ?time_zone=%%27-05:00%%27. "+
			"Otherwise make what is derived from local time an ordinary column, or drop it, until the migration is over, and do that after SET time_zone = '+00:00'", p.survey.tableName(t.Name), choice.refusal)
	}
	return choice
}

// counterZone returns the zone in which a table's counter can be set.
func (p planner) counterZone(t *schema.Table) zone {
	if t.InnoDB {
		return utcZone
	}
	return cmp.Or(p.zoneFor(t).zone, utcZone)
}

// recheck makes sure that no row that has been written since the plan would be harmed by the copy. The
// connection is in the chosen zone.
func (c zoneChoice) recheck(ctx context.Context, conn *admin.Conn, table schema.Name) error {
	harm, err := findHarm(ctx, conn, table, c.hazards)
	if harm != "" {
		return fmt.Errorf("the table is left as it was, because of a row that is newer than the plan: in the time zone %s %s", c.zone.name, harm)
	}
	return err
}
