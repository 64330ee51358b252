package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/snowflake"
)

var presets = map[string]func() snowflake.Layout{
	"default": snowflake.Default, "javascript": snowflake.JavaScript,
	"twitter": snowflake.Twitter, "discord": snowflake.Discord, "sonyflake": snowflake.Sonyflake, "baidu": snowflake.Baidu,
}

type layoutFlags struct {
	preset, bits, epoch, parts string
	tick                       time.Duration
}

func addLayoutFlags(cmd *cobra.Command) *layoutFlags {
	f, flags, names := new(layoutFlags), cmd.Flags(), slices.Sorted(maps.Keys(presets))
	flags.StringVar(&f.preset, "layout", "default", "the IDs' layout: "+strings.Join(names, ", "))
	flags.StringVar(&f.bits, "bits", "", "other widths, as `TIME/NODE/SEQUENCE`, such as 41/10/12")
	flags.StringVar(&f.epoch, "epoch", "", "another epoch: a date, an RFC 3339 time, or Unix milliseconds")
	flags.DurationVar(&f.tick, "tick", 0, "another unit of time, such as 10ms")
	flags.StringVar(&f.parts, "node-parts", "", "other parts of the node, such as business:4,machine:6")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("layout", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *layoutFlags) layout() (l snowflake.Layout, err error) {
	preset := presets[strings.ToLower(f.preset)]
	if preset == nil {
		return l, fmt.Errorf("--layout %q is unknown: use %s", f.preset, strings.Join(slices.Sorted(maps.Keys(presets)), ", "))
	}
	l = preset()
	l.Tick = cmp.Or(f.tick, l.Tick)
	if nodeBits := l.NodeBits; f.bits != "" {
		_, err := fmt.Sscanf(f.bits+"\n", "%d/%d/%d\n", &l.TimeBits, &l.NodeBits, &l.SequenceBits)
		if err != nil {
			return l, fmt.Errorf("--bits %q is not of the form TIME/NODE/SEQUENCE", f.bits)
		}
		if l.NodeBits != nodeBits {
			l.NodeParts = nil
		}
	}
	if f.epoch != "" {
		if l.Epoch, err = parseEpoch(f.epoch); err != nil {
			return l, err
		}
	}
	if f.parts == "" {
		return l, l.Validate()
	}
	l.NodeParts = nil
	for part := range strings.SplitSeq(f.parts, ",") {
		name, width, _ := strings.Cut(part, ":")
		bits, err := strconv.Atoi(width)
		if err != nil {
			return l, fmt.Errorf("--node-parts %q is not of the form NAME:BITS,NAME:BITS", f.parts)
		}
		if slices.ContainsFunc(l.NodeParts, func(p snowflake.NodePart) bool { return p.Name == name }) {
			return l, fmt.Errorf("--node-parts has %q twice", name)
		}
		l.NodeParts = append(l.NodeParts, snowflake.NodePart{Name: name, Bits: bits})
	}
	_, err = l.SplitNode(0)
	return l, err
}

func parseEpoch(text string) (time.Time, error) {
	for _, format := range []string{time.DateOnly, time.RFC3339Nano} {
		if t, err := time.Parse(format, text); err == nil {
			return t, nil
		}
	}
	// A shorter number is more likely to be seconds than a moment in the 1970s.
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil && (ms == 0 || len(text) >= 12) {
		return time.UnixMilli(ms).UTC(), nil
	}
	return time.Time{}, fmt.Errorf("--epoch %q is not a date such as 2025-01-01, an RFC 3339 time, or Unix milliseconds (12 digits or more)", text)
}
