package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/status"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard"
)

func printMovePlan(out io.Writer, p *reshard.Plan) {
	printMoveFacts(out, p)
	if p.Ready {
		fmt.Fprintln(out, "\nNothing stands in the way. Next: gormflake reshard copy, with the same arguments. Applications go on working meanwhile.")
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
		fmt.Fprintf(out, "At the cut-over, statements on these tables will wait for about %v.\n", p.Stall)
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
	row := fmt.Sprintf("- %s (%s): %s.", f.Name, f.Kind, f.Problem)
	if f.Remedy != "" {
		row += "\n    " + f.Remedy + "."
	}
	return row
}

func megabytes(bytes int64) string {
	if bytes >= 1e9 {
		return fmt.Sprintf("%.1f GB", float64(bytes)/1e9)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}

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
	printColumns(out, "SHARD\tSLOTS\tHOLDS", s.Shards, func(d reshard.Shard) string {
		return fmt.Sprintf("%s\t%d\t%s", d.Name, len(d.Slots), describeSlots(d.Slots))
	})
	if m := s.Move; m != nil {
		fmt.Fprintln(out)
		printWrapped(out, "", status.DescribeMove(*m))
		section(out, "Foreign keys that the sources are without. An abort puts them back", m.Dropped, bullet)
	}
	if len(s.Retired) > 0 {
		fmt.Fprintf(out, "\nThe old tables are still in %s. Applications no longer use them, and finish drops them.\n", strings.Join(s.Retired, ", "))
	}
	if len(s.Unreached) > 0 {
		fmt.Fprintf(out, "\nNot given, or not answering: %s. They may know of a cut-over that the home database has lost.\n", strings.Join(s.Unreached, ", "))
	}
	switch {
	case s.Running:
		fmt.Fprintln(out, "\nA step is running. Wait for it.")
	case s.Next == "status":
		fmt.Fprintln(out, "\nNext: give their addresses or bring them up, and run gormflake reshard status again.")
	case s.Next == "finish":
		fmt.Fprintln(out, "\nNext: gormflake verify, and then gormflake reshard finish")
	case s.Next != "":
		fmt.Fprintf(out, "\nNext: gormflake reshard %s\n", s.Next)
	default:
		fmt.Fprintln(out, "\nNo move is under way. gormflake status shows how the databases are doing.")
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
