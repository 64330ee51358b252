package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
)

// shortKinds are the types whose values all fit in a row of 64 KB.
var shortKinds = strings.Fields(`tinyint smallint mediumint int bigint decimal float double bit year date time datetime timestamp
	char varchar binary varbinary enum set uuid inet4 inet6`)

// findUnmovableRows names the rows that would stop the copy. It scans only the tables that have long columns.
func (e *mysql) findUnmovableRows(ctx context.Context, s *Schema, targets []Target) (concerns []Concern, err error) {
	limit, tightest := 0, ""
	for _, d := range append([]Target{{e.link.Name, e}}, targets...) {
		var packet int
		if err := d.Engine.(*mysql).link.Conn.QueryRowContext(ctx, "SELECT @@max_allowed_packet").Scan(&packet); err != nil {
			return nil, err
		}
		if limit == 0 || packet < limit {
			limit, tightest = packet, d.Name
		}
	}
	refusing := func(size int) int {
		return slices.IndexFunc(targets, func(d Target) bool { return !d.Engine.(*mysql).sends(ctx, size) })
	}
	isSmall := func(longest int) bool { // escapes can double a value, and the types in JSON can take more
		const usualDriverLimit, longestTrial = 64 << 20, 8 << 20
		return 4*longest < min(limit, usualDriverLimit) && refusing(min(4*longest, longestTrial)) < 0
	}
	for _, t := range s.Tables {
		size, key, err := e.largestRow(ctx, t, limit, isSmall)
		if err != nil {
			return nil, err
		}
		problem := fmt.Sprintf("its row with the key (%s) takes a statement of at least %d bytes", strings.Join(key, ", "), size)
		if size > limit {
			concerns = append(concerns, Concern{"rows", t.Name, fmt.Sprintf("%s, and max_allowed_packet is %d in database %s", problem, limit, tightest),
				"Raise that on each server, and maxAllowedPacket in the addresses, to four times the size of the largest row", Blocks})
		} else if at := refusing(size); at >= 0 {
			concerns = append(concerns, Concern{"rows", t.Name, problem + ", which the driver does not send to the target " + targets[at].Name, "Put maxAllowedPacket=0 in that address", Blocks})
		}
		for _, c := range t.Columns {
			if c.Kind() != "json" || c.Generated {
				continue
			}
			key, err := t.KeyAt(ctx, e.link.Conn, rowcopy.LosesJSON(c.Name), 0)
			if err != nil {
				return nil, err
			} else if key != nil {
				concerns = append(concerns, Concern{"rows", t.Name + "." + c.Name, "its JSON has a value from a BIT, BINARY or BLOB column, or a TIME of 32 hours or more, which SQL cannot write, as in the row with the key (" + strings.Join(key, ", ") + ")",
					fmt.Sprintf(`Make strings of such values, as the application sees them: UPDATE %s SET %s = CAST(%[2]s AS CHAR) WHERE %[3]s`, quote(t.Name), quote(c.Name), rowcopy.LosesJSON(c.Name)), Blocks})
			}
		}
	}
	return concerns, nil
}

var errEnough = errors.New("the row is too large")

// largestRow returns the size of the largest INSERT of one row, or of one that is over a limit, or 0 if the longest row is small.
func (e *mysql) largestRow(ctx context.Context, t *Table, limit int, isSmall func(longest int) bool) (size int, key rowcopy.Key, err error) {
	var lengths []string
	for _, c := range t.Columns {
		if !c.Generated && !slices.Contains(shortKinds, c.Kind()) {
			lengths = append(lengths, "IFNULL(LENGTH("+quote(c.Name)+"), 0)")
		}
	}
	if lengths == nil {
		return 0, nil, nil
	}
	length := strings.Join(lengths, " + ")
	var longest int
	if err := e.link.Conn.QueryRowContext(ctx, "SELECT IFNULL(MAX("+length+"), 0) FROM "+quote(t.Name)).Scan(&longest); err != nil || isSmall(longest) {
		return 0, nil, err
	}
	if longest > limit { // the server would give NULL for it
		key, err = t.KeyAt(ctx, e.link.Conn, fmt.Sprint(length, " > ", limit), 0)
		return longest, key, err
	}
	err = e.link.Conn.Unhurried(ctx, func() error {
		return t.ReadRows(ctx, e.link.Conn, rowcopy.Labels{}, fmt.Sprint(length, " >= ", longest/4), func(row *rowcopy.Row) error {
			const framing = 16
			if n := row.InsertSize() + framing; n > size {
				size, key = n, row.Key()
			}
			if size > limit {
				return errEnough
			}
			return nil
		})
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return size, key, err
}

// sends tries a statement of a size that the server takes, since the driver has a limit of its own and does not tell it.
func (e *mysql) sends(ctx context.Context, size int) bool {
	const start, framing = "DO 0 -- ", 16
	if size == 0 {
		return true
	}
	debug.FreeOSMemory() // the rows that were measured, and afterwards this statement, would add to the copy's memory
	defer debug.FreeOSMemory()
	_, err := e.link.Pool.ExecContext(ctx, start+strings.Repeat("x", max(0, size-len(start)-framing)))
	return err == nil || db.HasState(err)
}
