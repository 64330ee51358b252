package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/status"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/migrations"
)

// An overview is the plans of several steps, with what they share said once.
type overview struct {
	Keys      []migrations.Key      `json:"keys"`
	Columns   []migrations.Column   `json:"columns"`
	Suspects  []migrations.Suspect  `json:"suspects"`
	Leftovers []migrations.Leftover `json:"leftovers"`
	Warnings  []string              `json:"warnings"`
	Steps     []stepOverview        `json:"steps"`
}

type stepOverview struct {
	Step     migrations.Step     `json:"step"`
	Blockers []string            `json:"blockers"`
	Copies   []migrations.Copy   `json:"copies"`
	Actions  []migrations.Action `json:"actions"`
}

func overviewOf(plans []*migrations.Plan) overview {
	o := overview{Keys: plans[0].Keys, Columns: plans[0].Columns, Suspects: plans[0].Suspects, Leftovers: plans[0].Leftovers, Warnings: plans[0].Warnings}
	for _, p := range plans {
		o.Steps = append(o.Steps, stepOverview{p.Step, p.Blockers, p.Copies, p.Actions})
	}
	return o
}

// section prints a heading and its rows, whose cells tabs separate, unless there are none.
func section[T any](out io.Writer, heading string, rows []T, format func(T) string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n%s\n", heading)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintf(table, "  %s\n", format(row))
	}
	_ = table.Flush() // the caller's writer keeps its error
}

func bullet(text string) string { return "- " + text }

func printKeys(out io.Writer, keys []migrations.Key) {
	if len(keys) == 0 {
		fmt.Fprintln(out, "There is no AUTO_INCREMENT table to migrate.")
	}
	printColumns(out, "KEY\tTYPE\tHIGHEST ID\tRANGE USED\tSTATE", keys, func(k migrations.Key) string {
		percent := math.Round(100 * k.Full)
		return fmt.Sprintf("%s.%s\t%s\t%d\t%s %3.0f%%\t%s", k.Table, k.Column, k.Type, k.Highest, gauge(percent/100), percent, k.State)
	})
}

func printWidened(out io.Writer, columns []migrations.Column) {
	section(out, "Columns to widen", columns, func(c migrations.Column) string {
		return fmt.Sprintf("%s.%s\t%s -> %s\t%s", c.Table, c.Column, c.From, c.To, c.Reason)
	})
	if len(columns) > 0 {
		fmt.Fprintln(out, "  A program that runs AutoMigrate with 32-bit keys tries to narrow these again. Deploy it without that call first.")
	}
}

const warningsHeading = "What may break at the first snowflake, and other things to know"

// printPlan begins with what the operator has to decide and to do.
func (f *migrateFlags) printPlan(out io.Writer, o overview) {
	if len(o.Keys) == 0 {
		printKeys(out, o.Keys)
		return
	}
	if open := len(o.Suspects) + len(o.Leftovers); open > 0 {
		fmt.Fprintf(out, "Decide first whether each of these columns holds a key (%d). No foreign key says so.\n", open)
	} else {
		fmt.Fprintln(out, "There is nothing to decide: no narrow column was found that may hold a key without a foreign key.")
	}
	printStillNarrow(out, o)
	section(out, warningsHeading, o.Warnings, bullet)
	for _, step := range o.Steps {
		printBlockers(out, step)
	}
	f.printNext(out, migrations.Status{Keys: o.Keys})
	printKeys(out, o.Keys)
	printWidened(out, o.Columns)
	for _, step := range o.Steps {
		if step.Step == migrations.Switch && len(step.Actions) > 0 {
			fmt.Fprintln(out, "\nStep deploy is yours: release every program that writes to these tables with db.Use(gormflake.Plugin).")
		}
		printActions(out, step, f.showSQL)
	}
	if !f.showSQL {
		fmt.Fprintln(out, "\nEach step shows its SQL before it asks. --sql shows all of it here.")
	}
}

// printQuestion ends with what the operator has to decide, so that it is still in sight when the question is asked.
func printQuestion(out io.Writer, o overview) {
	printKeys(out, o.Keys)
	printWidened(out, o.Columns)
	printActions(out, o.Steps[0], true)
	section(out, warningsHeading, o.Warnings, bullet)
	printStillNarrow(out, o)
}

func (f *migrateFlags) printNext(out io.Writer, s migrations.Status) {
	next := status.NextOfMigration(s)
	if next == nil {
		return
	}
	for _, table := range f.tables {
		if len(next.Commands) > 0 && strings.HasPrefix(next.Commands[0], "gormflake migrate ") {
			next.Commands[0] += " --table " + shell.Word(table)
		}
	}
	printStep(out, "Next", next)
}

func printStillNarrow(out io.Writer, o overview) {
	row := func(flag, value, columnType, reason string) string {
		return strings.Join([]string{flag + " " + shell.Word(value), columnType, reason}, "\t")
	}
	var likely, others []string
	for _, s := range o.Suspects {
		likely = append(likely, row("--reference", s.Reference, s.Type, s.Reason))
	}
	for _, l := range o.Leftovers {
		if l.Likely {
			likely = append(likely, row("--column", l.Column, l.Type, l.Reason))
		} else {
			others = append(others, row("--column", l.Column, l.Type, l.Reason))
		}
	}
	asItIs := func(row string) string { return row }
	section(out, "Still narrow, and likely to hold a key. A snowflake would not fit, so switch refuses until each is settled.\n"+
		"Give widen its flag, or --accept-guesses for all of them. If one holds no key, give switch --dismiss TABLE.COLUMN", likely, asItIs)
	section(out, "Still narrow, and named like an ID, but no key was found that it refers to.\nGive widen the flag of each one that holds a key", others, asItIs)
}

func printBlockers(out io.Writer, step stepOverview) {
	section(out, fmt.Sprintf("Step %s cannot run yet", step.Step), step.Blockers, bullet)
}

var purposes = map[migrations.Step]string{
	migrations.Widen:    "makes the columns BIGINT",
	migrations.Switch:   "adds a trigger that refuses inserts without an ID, so that the plugin takes over",
	migrations.Rollback: "has the database assign the IDs again",
	migrations.Finish:   "drops AUTO_INCREMENT",
	migrations.All:      "makes the columns BIGINT and drops AUTO_INCREMENT",
	migrations.Abort:    "takes the unfinished copy back",
}

func printActions(out io.Writer, step stepOverview, withSQL bool) {
	if len(step.Actions) == 0 {
		fmt.Fprintf(out, "\nStep %s has nothing to do.\n", step.Step)
		return
	}
	effect := "holds each table for a moment"
	if slices.ContainsFunc(step.Actions, func(a migrations.Action) bool { return a.BlocksWrites }) {
		effect = "blocks writes while it copies a table"
	} else if len(step.Copies) > 0 {
		effect = "copies tables while writes go on"
	}
	fmt.Fprintf(out, "\nStep %s %s. It %s.\n", step.Step, purposes[step.Step], effect)
	for _, c := range step.Copies {
		fmt.Fprintf(out, "  %s: about %d rows, %s of further disk, and writes wait up to %v\n", strings.Join(c.Tables, ", "), c.Rows, megabytes(c.Bytes), c.Stall)
	}
	if !withSQL {
		return
	}
	fmt.Fprintln(out, "\n  -- It has the effect of this SQL, in UTC, with foreign_key_checks off and a sql_mode that keeps an ID of 0 and any stored date.")
	for _, action := range step.Actions {
		comment := action.Description
		if action.BlocksWrites {
			comment += "; blocks writes"
		}
		fmt.Fprintf(out, "  -- %s\n", comment)
		for _, statement := range action.SQL {
			fmt.Fprintf(out, "  %s;\n", statement)
		}
	}
}

func (f *migrateFlags) printStatus(out io.Writer, s *migrations.Status) {
	printKeys(out, s.Keys)
	section(out, "Tables whose online copy is unfinished. Run its step again, or abort", s.Copying, bullet)
	section(out, "Foreign keys that are absent until widen is run again", s.AbsentForeignKeys, bullet)
	section(out, "Triggers that name their database, so that a dump does not restore under another name. Running widen mends them", s.OutdatedTriggers, bullet)
	section(out, "Orphans that slipped in while a foreign key was absent. None was deleted", s.Orphans, func(o migrations.Orphans) string {
		return fmt.Sprintf("%s (%s): %d\n    %s;", o.Table, o.ForeignKey, o.Rows, o.Query)
	})
	f.printNext(out, *s)
}

func (f *migrateFlags) printResult(out io.Writer, r *migrations.Result) {
	if len(r.Actions) == 0 {
		fmt.Fprintf(out, "Step %s has nothing to do.\n", r.Step)
	} else {
		fmt.Fprintf(out, "Step %s is done.\n", r.Step)
	}
	f.printStatus(out, &r.Status)
}
