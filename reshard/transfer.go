package reshard

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

const (
	// statementBytes is the size at which an INSERT is sent, and bufferBytes bounds those of all targets together.
	statementBytes = 256 << 10
	bufferBytes    = 8 << 20
)

// A feed gathers one target's rows into statements, and sends one while it gathers the next.
type feed struct {
	target  *database
	insert  []byte
	sending chan error // nil while no statement is on its way
}

// wait returns the error of the statement that is on its way.
func (f *feed) wait() (err error) {
	if f.sending != nil {
		err, f.sending = <-f.sending, nil
	}
	return f.target.blame(err)
}

func (f *feed) send(ctx context.Context) error {
	if err := f.wait(); err != nil || len(f.insert) == 0 {
		return err
	}
	statement, done := string(f.insert), make(chan error, 1)
	f.insert, f.sending = f.insert[:0], done
	go func() { done <- f.target.Conn.Exec(ctx, statement) }()
	return nil
}

// transfer inserts the rows that meet some conditions into their targets, and returns how many there are. A pacer may slow it.
func (g *group) transfer(ctx context.Context, src *source, t *engine.Table, conditions []string, pace *admin.Pacer) (rows int64, err error) {
	feeds := map[int]*feed{}
	for _, d := range g.targets {
		feeds[d.Index] = &feed{target: d}
	}
	start, size := t.InsertInto(), min(statementBytes, bufferBytes/len(feeds))
	// Two conditions can name one row, by their hints or by keys that differ only in their case.
	earlier, current := map[rowcopy.Identity]bool{}, map[rowcopy.Identity]bool{}
	add := func(row *rowcopy.Row) error {
		if !src.owns(row.Group) {
			return fmt.Errorf("the row of %s with the key (%s) has no valid %s, or belongs in another database than %s. Correct or delete it, and run the step again",
				t.Name, list(row.Key()), t.Placement.Key.Name, src.Name)
		}
		if len(conditions) > 1 {
			key := row.Identity()
			current[key] = true
			if earlier[key] {
				return nil
			}
		}
		g.raiseFloor(t.Number, row.ID)
		f := feeds[g.move.Owners[row.Group]]
		// A row that is near the server's limit on a statement goes alone.
		if len(f.insert)+len(row.Values) > size {
			if err := f.send(ctx); err != nil {
				return err
			}
		}
		if len(f.insert) == 0 {
			f.insert = append(f.insert, start...)
		} else {
			f.insert = append(f.insert, ',')
		}
		f.insert, rows = append(f.insert, row.Values...), rows+1
		return pace.Count(ctx, 1)
	}
	for _, condition := range conditions {
		var failed error
		err = t.ReadRows(ctx, src.Conn, t.Labels(), condition, func(row *rowcopy.Row) error {
			failed = add(row)
			return failed
		})
		if err = cmp.Or(failed, src.blame(err)); err != nil {
			break
		}
		maps.Copy(earlier, current)
	}
	for _, f := range feeds {
		if err == nil {
			err = f.send(ctx)
		}
	}
	for _, f := range feeds {
		err = cmp.Or(err, f.wait())
	}
	return rows, err
}

// deleteRows removes a source's rows from the targets. In a merge, another source may have rows with the same keys.
func (g *group) deleteRows(ctx context.Context, src *source, t *engine.Table, conditions ...string) error {
	return g.eachTarget(func(d *database) error {
		for _, condition := range conditions {
			if err := d.Conn.Exec(ctx, "DELETE FROM "+d.Dialect.Quote(t.Name)+" WHERE "+condition+" AND "+g.from(src, t)); err != nil {
				return err
			}
		}
		return nil
	})
}

// from returns the condition that a target's row has come from a source.
func (g *group) from(src *source, t *engine.Table) string {
	if len(g.sources) == 1 {
		return "1 = 1"
	}
	return t.InSlots(src.slots)
}
