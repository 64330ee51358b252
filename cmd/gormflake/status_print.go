package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/status"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/migrations"
)

func printStanding(out io.Writer, s standing) {
	printWrapped(out, "", s.Summary)
	if s.KeysHidden != "" && !s.IsSplit() {
		printWrapped(out, "", "The keys were not read: "+s.KeysHidden+".")
	}
	if s.Generation == 0 || s.Stage == status.Narrow || s.Stage == status.Wide {
		printCounted(out, s.State)
	}
	if s.Generation > 0 {
		printDatabases(out, s.Databases)
	}
	printProcesses(out, s.State)
	if len(s.Problems) > 0 {
		fmt.Fprintln(out, "\nNeeds attention")
	}
	for _, p := range s.Problems {
		printWrapped(out, "  - ", p.Text)
	}
	if s.Next == nil {
		fmt.Fprintln(out, "\nNothing has to be done.")
	}
	printStep(out, "Next", s.Next)
	printStep(out, "Optional", s.Optional)
}

func printStep(out io.Writer, heading string, step *status.Step) {
	if step == nil {
		return
	}
	if step.Deploy {
		heading += ": a deploy"
	}
	fmt.Fprintf(out, "\n%s\n", heading)
	printWrapped(out, "  ", step.Text)
	for _, command := range step.Commands {
		fmt.Fprintf(out, "    %s\n", command)
	}
}

// printWrapped breaks a paragraph into lines, and indents the later ones as far as the first.
func printWrapped(out io.Writer, prefix, text string) {
	const width = 110
	line, gap := prefix, ""
	for word := range strings.FieldsSeq(text) {
		if gap != "" && len(line)+len(word) >= width {
			fmt.Fprintln(out, line)
			line, gap = strings.Repeat(" ", len(prefix)), ""
		}
		line, gap = line+gap+word, " "
	}
	fmt.Fprintln(out, line)
}

// printColumns prints a table after an empty line, unless it has no rows. Tabs separate the cells.
func printColumns[T any](out io.Writer, header string, rows []T, format func(T) string) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s\n", header)
	for _, row := range rows {
		fmt.Fprintln(table, format(row))
	}
	_ = table.Flush() // the caller's writer keeps its error
}

// gauge draws a share from 0 to 1. Anything above 0 shows.
func gauge(share float64) string {
	const width = 16
	filled := min(int(share*width+0.5), width)
	if share > 0 {
		filled = max(filled, 1)
	}
	return strings.Repeat("█", filled) + strings.Repeat("·", width-filled)
}

func printCounted(out io.Writer, s status.State) {
	if s.Dialect == db.Postgres {
		printColumns(out, "KEY\tTYPE", s.Migration.Keys, func(k migrations.Key) string { return k.Table + "." + k.Column + "\t" + k.Type })
		return
	}
	if len(s.Migration.Keys) > 0 {
		printKeys(out, s.Migration.Keys)
	}
}

func printDatabases(out io.Writer, databases []status.Database) {
	mostSlots, mostBytes := 1, int64(1)
	for _, d := range databases {
		mostSlots, mostBytes = max(mostSlots, d.Slots), max(mostBytes, d.Bytes)
	}
	printColumns(out, "DATABASE\tSLOTS\tSIZE\tHEALTH", databases, func(d status.Database) string {
		name, health, size := d.Name, string(d.Health), megabytes(d.Bytes)
		if d.Target {
			name += " (target)"
		}
		if d.InDoubt != nil {
			health = strings.TrimPrefix(fmt.Sprintf("%s, %d in doubt", health, len(d.InDoubt)), "ok, ")
		}
		if d.Bytes == 0 && d.Health != status.OK {
			size = "?"
		}
		return fmt.Sprintf("%s\t%s %3d\t%s %10s\t%s", name, gauge(float64(d.Slots)/float64(mostSlots)), d.Slots, gauge(float64(d.Bytes)/float64(mostBytes)), size, health)
	})
}

func printProcesses(out io.Writer, s status.State) {
	if s.Generation > 0 && len(s.Processes) == 0 {
		fmt.Fprintln(out, "\nNo process has reported.")
	}
	printColumns(out, "PROCESS\tBUILD\tSEEN\tMODE", s.Processes, func(p status.Process) string {
		mode := string(p.Mode)
		if p.Rehearsal {
			mode += ", WithRehearsal"
		}
		if p.SingleDatabase {
			mode += ", WithSingleDatabaseTransactions"
		}
		if p.PartialCommits {
			mode += ", WithPartialCommits"
		}
		return fmt.Sprintf("%s\t%s\t%v ago\t%s", p.Program, p.Build, p.Seen.Round(time.Second), mode)
	})
	var refused []string
	for _, p := range s.Processes {
		for i := 0; !s.IsSplit() && i < len(p.Refused); i++ {
			refused = append(refused, fmt.Sprintf("%s, %s: %s", p.Program, p.Refused[i].Caller, p.Refused[i].Statement))
		}
	}
	section(out, "Statements that several databases would refuse", refused, bullet)
}
