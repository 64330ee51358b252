package main

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

type decoded struct {
	ID   string `json:"id"`
	Kind string `json:"kind"`
	Time string `json:"time"`
	*snowflakeParts
}

type snowflakeParts struct {
	Node      int64            `json:"node"`
	NodeParts map[string]int64 `json:"node_parts,omitempty"`
	Sequence  int64            `json:"sequence"`
	Slot      int              `json:"slot"`
	id        sqltype.ID
}

func newDecode() *cobra.Command {
	cmd := &cobra.Command{
		Use: "decode [ID...]", Short: "Show the time, node, sequence and slot of IDs; UUIDv7 and ObjectID too",
		Example: "  gormflake decode --layout twitter 1541815603606036480\n  gormflake decode --file users.csv --column user_id --json",
	}
	layoutFlags, files := addLayoutFlags(cmd), addFileFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		layout, err := layoutFlags.layout()
		if err != nil {
			return err
		}
		colour := isTerminal(cmd.OutOrStdout()) && os.Getenv("NO_COLOR") == ""
		out := newStream(cmd, func(out *bufio.Writer, d decoded) { draw(out, layout, d, colour) })
		use := func(text string) error {
			d, err := decode(layout, text)
			if err != nil {
				return err
			}
			return out.add(d)
		}
		for i := 0; err == nil && i < len(args); i++ {
			err = use(strings.Trim(args[i], "\"', "))
		}
		if err == nil && (len(args) == 0 || files.file != "") {
			err = files.read(cmd, use, out.flush)
		}
		return out.end(err)
	}
	return cmd
}

func decode(l snowflake.Layout, text string) (decoded, error) {
	format := func(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
	if id, err := uuid.Parse(text); err == nil {
		if id.Version() != 7 {
			return decoded{}, fmt.Errorf("%s is a UUID of version %d, and only version 7 can be decoded", text, id.Version())
		}
		return decoded{ID: id.String(), Kind: "uuidv7", Time: format(time.UnixMilli(int64(binary.BigEndian.Uint64(id[:]) >> 16)))}, nil
	}
	id, err := sqltype.Parse(text)
	if raw, hexErr := hex.DecodeString(text); err != nil && hexErr == nil && len(raw) == 12 {
		return decoded{ID: strings.ToLower(text), Kind: "objectid", Time: format(time.Unix(int64(binary.BigEndian.Uint32(raw)), 0))}, nil
	}
	if bits := l.TimeBits + l.NodeBits + l.SequenceBits; err == nil && (id < 0 || uint64(id)>>bits != 0) {
		err = fmt.Errorf("%d is not an ID of this layout, which makes positive IDs of %d bits", id, bits)
	}
	if err != nil {
		return decoded{}, err
	}
	p := l.Decode(id)
	parts := &snowflakeParts{Node: p.Node, NodeParts: map[string]int64{}, Sequence: p.Sequence, Slot: shard.Slot(id), id: id}
	values, _ := l.SplitNode(p.Node) // a layout may have no parts
	for i, value := range values {
		parts.NodeParts[l.NodeParts[i].Name] = value
	}
	return decoded{id.String(), "snowflake", format(p.Time), parts}, nil
}

// draw brackets each field's bits, with its name underneath.
func draw(out *bufio.Writer, l snowflake.Layout, d decoded, colour bool) {
	if d.snowflakeParts == nil {
		fmt.Fprintf(out, "%s  %s\n  time      %s\n\n", d.ID, d.Kind, d.Time)
		return
	}
	node, named := []snowflake.NodePart{{Name: "node", Bits: l.NodeBits}}, ""
	if len(d.NodeParts) > 0 {
		node = l.NodeParts
		for _, part := range node {
			named += fmt.Sprintf(", %s %d", part.Name, d.NodeParts[part.Name])
		}
		named = " (" + named[2:] + ")"
	}
	top := []snowflake.NodePart{{Name: "-", Bits: 64 - l.TimeBits - l.NodeBits - l.SequenceBits}, {Name: "time", Bits: l.TimeBits}}
	sequence := []snowflake.NodePart{{Name: "sequence", Bits: l.SequenceBits}}
	fields := slices.Concat(top, node, sequence)
	if l.SequenceAboveNode {
		fields = slices.Concat(top, sequence, node)
	}
	left, bits, labels := fmt.Sprintf("%064b", d.id.Int64()), "", ""
	for i, field := range slices.DeleteFunc(fields, func(f snowflake.NodePart) bool { return f.Bits == 0 }) {
		width := max(field.Bits+2, len(field.Name)+1)
		cell := fmt.Sprintf("%-*s", width, "["+left[:field.Bits]+"]")
		if colour {
			cell = fmt.Sprintf("\x1b[%dm%s\x1b[0m", 32+i%5, cell)
		}
		left, bits, labels = left[field.Bits:], bits+cell, labels+fmt.Sprintf(" %-*s", width-1, field.Name)
	}
	fmt.Fprintf(out, "%s\n%s\n%s\n  time      %s\n  node      %d%s\n  sequence  %d\n  slot      %d\n\n", d.ID, bits, strings.TrimRight(labels, " "), d.Time, d.Node, named, d.Sequence, d.Slot)
}
