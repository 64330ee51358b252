package reshard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

const (
	// statementBytes is the size at which an INSERT is sent, and copyBytes that for a COPY.
	statementBytes = 256 << 10
	copyBytes      = 1 << 20
	// bufferBytes bounds those of all targets together.
	bufferBytes = 8 << 20
)

// A feed gathers one target's rows into statements, and sends one while it gathers the next.
type feed struct {
	target  *database
	batch   rowcopy.Batch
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
	if err := f.wait(); err != nil || f.batch.Size() == 0 {
		return err
	}
	batch, done := f.batch, make(chan error, 1)
	f.batch, f.sending = rowcopy.Batch{}, done
	go func() { done <- batch.Insert(ctx, f.target.Conn) }()
	return nil
}

// add sends a row that is larger than a statement should be by itself, and waits for it. It may be near the server's limit on a
// statement, and no two such rows are in memory at once.
func (f *feed) add(ctx context.Context, row *rowcopy.Row, limit int) error {
	size := row.Size()
	if size > limit {
		if err := f.wait(); err != nil {
			return err
		}
		return f.target.blame(row.Insert(ctx, f.target.Conn))
	}
	if f.batch.Size()+size > limit {
		if err := f.send(ctx); err != nil {
			return err
		}
	}
	f.batch.Add(row)
	return nil
}

// transfer inserts the rows that meet some conditions into their targets, and returns how many there are. A pacer may slow it.
func (g *group) transfer(ctx context.Context, src *source, t *engine.Table, conditions []string, pace *admin.Pacer) (rows int64, err error) {
	// A server takes a session for silent while its COPY is being read, which at a rate is long if a chunk has all of an owner's rows.
	feeds, byCopy := map[int]*feed{}, (pace == nil || g.config.limits.Rate == 0 || t.Unique) && rowcopy.HasCopy(ctx, src.Conn)
	for _, d := range g.targets {
		feeds[d.Index], byCopy = &feed{target: d}, byCopy && rowcopy.HasCopy(ctx, d.Conn)
	}
	limit := min(statementBytes, bufferBytes/len(feeds))
	if byCopy {
		limit = min(copyBytes, bufferBytes/len(feeds))
	}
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
		if err := feeds[g.move.Owners[row.Group]].add(ctx, row, limit); err != nil {
			return err
		}
		rows++
		return pace.Count(ctx, 1)
	}
	for _, condition := range conditions {
		var failed error
		each := func(row *rowcopy.Row) error {
			failed = add(row)
			return failed
		}
		if byCopy {
			err = t.CopyRows(ctx, src.Conn, t.Labels(), condition, each)
		} else {
			err = t.ReadRows(ctx, src.Conn, t.Labels(), condition, each)
		}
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

// reading runs a read of the source. One that is slow, as of a COPY or of a very large row, waits for the targets in silence.
func (src *source) reading(ctx context.Context, slow bool, read func() error) error {
	if !slow {
		return read()
	}
	var failed error
	err := src.Conn.Unhurried(ctx, func() error {
		failed = read()
		return nil
	})
	return cmp.Or(failed, src.blame(err))
}

// deletion returns the statement that removes a source's rows from a target. In a merge, another source may have rows with the same keys.
func (g *group) deletion(src *source, t *engine.Table, condition string) string {
	return "DELETE FROM " + src.Dialect.Quote(t.Name) + " WHERE " + condition + " AND " + g.from(src, t)
}

// inEachTarget runs statements there, in one request if the server takes that.
func (g *group) inEachTarget(ctx context.Context, statements ...string) error {
	if g.home.Dialect == db.Postgres {
		statements = []string{strings.Join(statements, "; ")}
	}
	return g.eachTarget(func(d *database) error { return d.Conn.Exec(ctx, statements...) })
}

// from returns the condition that a target's row has come from a source.
func (g *group) from(src *source, t *engine.Table) string {
	if len(g.sources) == 1 {
		return "1 = 1"
	}
	return t.InSlots(src.slots)
}
