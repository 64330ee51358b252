package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/reshard"
)

// dealFlags say which target of a move gets which slots.
type dealFlags struct {
	balance string
	slots   []string
}

func (f *dealFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.balance, "balance", "", "deal the slots so that the targets get even shares of `rows|bytes`, instead of in turn")
	cmd.Flags().StringArrayVar(&f.slots, "slots", nil, "give a target these slots and no others, as `NAME=1,5,9`; repeat it for more targets")
}

func (f *dealFlags) options(cmd *cobra.Command) (opts []reshard.Option, err error) {
	if cmd.Flags().Changed("balance") {
		opts = append(opts, reshard.WithBalance(reshard.Balance(f.balance)))
	}
	for _, value := range f.slots {
		name, listed, _ := strings.Cut(value, "=")
		if name == "" || listed == "" {
			return nil, fmt.Errorf("--slots %q is not of the form NAME=1,5,9, where NAME is one of --to", value)
		}
		var slots []int
		for text := range strings.SplitSeq(listed, ",") {
			slot, err := strconv.Atoi(strings.TrimSpace(text))
			if err != nil {
				return nil, fmt.Errorf("--slots %q: %q is not the number of a slot. Write NAME=1,5,9, and repeat the flag for another target", value, text)
			}
			slots = append(slots, slot)
		}
		opts = append(opts, reshard.WithSlots(name, slots...))
	}
	return opts, nil
}

// printDeal draws the targets' shares, and names the slots that an operator may want to place.
func printDeal(out io.Writer, p *reshard.Plan) {
	const barWidth, mostRanges, mostSlots = 24, 3, 3
	by := cmp.Or(p.Balance, reshard.BalanceRows)
	var total, fullest int64
	for _, t := range p.Targets {
		total, fullest = total+by.Of(t.Rows, t.Bytes), max(fullest, by.Of(t.Rows, t.Bytes))
	}
	percent := func(size int64) float64 { return 100 * float64(size) / float64(max(total, 1)) }
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nTARGET\tROWS\tSIZE\tSLOTS\tKEY RANGES\tSHARE OF %s\n", strings.ToUpper(string(by)))
	for _, t := range p.Targets {
		size, ranges := by.Of(t.Rows, t.Bytes), strings.Join(t.Ranges, " ")
		if len(t.Ranges) > mostRanges {
			ranges = fmt.Sprint(len(t.Ranges), " ranges")
		}
		bar := strings.Repeat("#", int((size*barWidth+fullest/2)/max(fullest, 1)))
		fmt.Fprintf(table, "%s\t%d\t%s\t%d\t%s\t%-*s %3.0f%%\n", t.Name, t.Rows, megabytes(t.Bytes), t.Slots, ranges, barWidth, bar, percent(size))
	}
	_ = table.Flush() // the caller's writer keeps its error
	fmt.Fprintf(out, "\nSkew: the fullest target has %.2f times the mean.\n", p.Skew)

	var large []string
	for _, s := range slices.SortedStableFunc(slices.Values(p.Slots), func(a, b reshard.Slot) int { return cmp.Compare(by.Of(b.Rows, b.Bytes), by.Of(a.Rows, a.Bytes)) }) {
		if size := by.Of(s.Rows, s.Bytes); len(large) < mostSlots && size*int64(len(p.Slots)) > 2*total {
			large = append(large, fmt.Sprintf("%d (%.0f%%, to %s)", s.Slot, percent(size), s.Target))
		}
	}
	if large != nil {
		fmt.Fprintf(out, "The largest slots: %s.\n", strings.Join(large, ", "))
	}
	if p.Skew > 1.2 && p.Balance == "" {
		fmt.Fprintln(out, "--balance rows deals the slots by their size, and --slots gives a target those that you choose.")
	}
}
