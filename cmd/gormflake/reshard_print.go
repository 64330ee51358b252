package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard"
)

func printMovePlan(out io.Writer, p *reshard.Plan) {
	printMoveFacts(out, p)
	if p.Ready {
		fmt.Fprintln(out, "\nNothing stands in the way. Next: gormflake reshard copy, with the same arguments.")
	} else {
		fmt.Fprintln(out, "\ngormflake reshard copy refuses to begin while something stands in the way.")
	}
}

func printMoveFacts(out io.Writer, p *reshard.Plan) {
	if p.Targets != nil {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		fmt.Fprintf(table, "From %s\n\nTABLE\tROWS\tSIZE\n", strings.Join(p.From, ", "))
		for _, t := range p.Tables {
			fmt.Fprintf(table, "%s\t%d\t%s\n", t.Name, t.Rows, megabytes(t.Bytes))
		}
		_ = table.Flush() // the caller's writer keeps its error
		printDeal(out, p)
		fmt.Fprintf(out, "The cut-over stalls the sharded tables (%d) for about %v.\n", len(p.Tables), p.Stall)
	}
	var notes, obstacles []reshard.Finding
	for _, f := range p.Findings {
		if f.Blocks {
			obstacles = append(obstacles, f)
		} else {
			notes = append(notes, f)
		}
	}
	section(out, "What will stop holding, and other things to know", notes, findingRow)
	section(out, "What stands in the way", obstacles, findingRow)
}

func findingRow(f reshard.Finding) string {
	row := fmt.Sprintf("- %s %s: %s.", f.Kind, f.Name, f.Problem)
	if f.Remedy != "" {
		row += "\n    " + f.Remedy + "."
	}
	return row
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

func printMoveResult(out io.Writer, step string, r *reshard.Result) {
	switch {
	case !r.Changed:
		fmt.Fprintf(out, "Step %s has nothing to do.\n", step)
	case r.Stall > 0:
		fmt.Fprintf(out, "Step %s is done. The cut-over stalled the sharded tables for %v.\n", step, r.Stall.Round(time.Millisecond))
	default:
		fmt.Fprintf(out, "Step %s is done.\n", step)
	}
	printMoveStatus(out, r.Status)
}

func printMoveStatus(out io.Writer, s *reshard.Status) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Generation %d\n\nSHARD\tSLOTS\tHOLDS\n", s.Generation)
	for _, d := range s.Shards {
		fmt.Fprintf(table, "%s\t%d\t%s\n", d.Name, len(d.Slots), describeSlots(d.Slots))
	}
	_ = table.Flush() // as above
	if m := s.Move; m != nil {
		fmt.Fprintf(out, "\nThe move from %s to %s is at the stage %q: %d rows of about %d have been copied", strings.Join(m.From, ", "), strings.Join(m.To, ", "), m.Stage, m.Rows, m.Total)
		if m.Backlog != nil {
			fmt.Fprintf(out, ", and %d changes are in the log", *m.Backlog)
		}
		fmt.Fprintln(out, ".")
		section(out, "Foreign keys that the sources are without. An abort puts them back", m.Dropped, bullet)
	}
	if len(s.Retired) > 0 {
		fmt.Fprintf(out, "\nRetired, and still with their old tables: %s\n", strings.Join(s.Retired, ", "))
	}
	if len(s.Unreached) > 0 {
		fmt.Fprintf(out, "\nNot given, or not answering: %s. They may know of a cut-over that the home database has lost.\n", strings.Join(s.Unreached, ", "))
	}
	switch {
	case s.Running:
		fmt.Fprintln(out, "\nA mover is running.")
	case s.Next == "status":
		fmt.Fprintln(out, "\nNext: give their addresses or bring them up, and run gormflake reshard status again.")
	case s.Next != "":
		fmt.Fprintf(out, "\nNext: gormflake reshard %s\n", s.Next)
	default:
		fmt.Fprintln(out, "\nNo move is under way. gormflake reshard plan shows what one would do.")
	}
}

func describeSlots(slots []int) string {
	step := shard.Slots / len(slots)
	for i, slot := range slots {
		if slot != slots[0]+i*step || shard.Slots%len(slots) != 0 {
			return "id % 128 in " + strings.ReplaceAll(fmt.Sprint(slots), " ", ",")
		}
	}
	if step == 1 {
		return "every row"
	}
	return fmt.Sprintf("id %% %d = %d", step, slots[0])
}
