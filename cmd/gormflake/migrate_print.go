package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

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
	section(out, "Keys", keys, func(k migrations.Key) string {
		next := cmp.Or(k.Next, "nothing")
		if k.DeployFirst {
			next = "deploy with the plugin, then " + next
		}
		return fmt.Sprintf("%s.%s\t%s\thighest %d\t%.1f%% full\t%s\tnext: %s", k.Table, k.Column, k.Type, k.Highest, 100*k.Full, k.State, next)
	})
}

func printOverview(out io.Writer, o overview) {
	printKeys(out, o.Keys)
	section(out, "Columns to widen", o.Columns, func(c migrations.Column) string {
		return fmt.Sprintf("%s.%s\t%s -> %s\t%s", c.Table, c.Column, c.From, c.To, c.Reason)
	})
	printSteps(out, o.Steps)
	// These come last, where they are still in sight when the question is asked.
	section(out, "What may break at the first snowflake, and other things to know", o.Warnings, bullet)
	printStillNarrow(out, o)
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
	section(out, "Still narrow, and likely to hold a key, which would be clamped. Give widen these flags, or --accept-guesses for all of them. Give switch --dismiss TABLE.COLUMN for one that holds no key", likely, asItIs)
	section(out, "Still narrow, and like an ID, but of no key that could be found. Give widen the flag of each one that holds a key", others, asItIs)
}

func printSteps(out io.Writer, steps []stepOverview) {
	fmt.Fprintln(out, "\nThe SQL runs in UTC, with foreign_key_checks off and a sql_mode that keeps an ID of 0 and any stored date.")
	for i, step := range steps {
		if i > 0 && step.Step == migrations.Switch && len(step.Actions) > 0 {
			fmt.Fprintln(out, "\nStep deploy (yours, before switch)\n  Release every program that writes to these tables with db.Use(gormflake.Plugin).")
		}
		section(out, fmt.Sprintf("Step %s cannot run", step.Step), step.Blockers, bullet)
		if len(step.Actions) == 0 {
			fmt.Fprintf(out, "\nStep %s has nothing to do.\n", step.Step)
			continue
		}
		effect := "holds each table for a moment"
		if slices.ContainsFunc(step.Actions, func(a migrations.Action) bool { return a.BlocksWrites }) {
			effect = "blocks writes while it copies a table"
		} else if len(step.Copies) > 0 {
			effect = "copies tables while writes go on, to the effect of this SQL"
		}
		fmt.Fprintf(out, "\nStep %s (%s)\n", step.Step, effect)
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
		section(out, fmt.Sprintf("What %s costs, for each group of tables that foreign keys tie together", step.Step), step.Copies, func(c migrations.Copy) string {
			return fmt.Sprintf("about %d rows\t%.1f MB of further disk\twrites wait up to %v\t%s", c.Rows, float64(c.Bytes)/1e6, c.Stall, strings.Join(c.Tables, ", "))
		})
	}
}

func printStatus(out io.Writer, s *migrations.Status) {
	printKeys(out, s.Keys)
	section(out, "Tables whose online copy is unfinished. Run its step again, or abort", s.Copying, bullet)
	section(out, "Foreign keys that are absent until widen is run again", s.AbsentForeignKeys, bullet)
	section(out, "Triggers that name their database, so that a dump does not restore under another name. Running widen mends them", s.OutdatedTriggers, bullet)
	section(out, "Orphans that slipped in while a foreign key was absent. None was deleted", s.Orphans, func(o migrations.Orphans) string {
		return fmt.Sprintf("%s (%s): %d\n    %s;", o.Table, o.ForeignKey, o.Rows, o.Query)
	})
}

func printResult(out io.Writer, r *migrations.Result) {
	if len(r.Actions) == 0 {
		fmt.Fprintf(out, "Step %s has nothing to do.\n", r.Step)
	} else {
		fmt.Fprintf(out, "Step %s is done.\n", r.Step)
	}
	printStatus(out, &r.Status)
}
