package ddl

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A Change is one piece of DDL on its way through the shards, which cannot be made atomic. Each database's record has
// an entry for it from just before it runs there until it has run everywhere. When the change is started again, a
// database is passed over if it has an entry and the change's effect can be seen in it.
type Change struct {
	// Text tells the change from others.
	Text string
	// Table is "" for a change to a PostgreSQL type or function.
	Table string
}

func (c Change) entry() string {
	return fmt.Sprintf("%s%.16x", placement.ChangePrefix, sha256.Sum256([]byte(c.Text)))
}

func (c Change) lines(ctx context.Context, a cluster.Access) ([]string, error) {
	lines, err := a.Definition(ctx, c.Table)
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%.5x", sha256.Sum256([]byte(line)))
	}
	return lines, err
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// shows reports whether a database has an effect.
func (c Change) shows(ctx context.Context, a cluster.Access, e placement.Effect) (bool, error) {
	lines, err := c.lines(ctx, a)
	return err == nil && !e.Empty() && len(without(e.Added, lines)) == 0 && len(without(e.Removed, lines)) == len(e.Removed), err
}

// run makes the change in one database, and notes its effect.
func (c Change) run(ctx context.Context, a cluster.Access, send func() error) (placement.Effect, error) {
	before, err := c.lines(ctx, a)
	if err == nil {
		err = a.WriteEntry(ctx, c.entry(), placement.Encode(placement.Effect{}))
	}
	if err != nil {
		return placement.Effect{}, err
	}
	if err := send(); err != nil {
		if db.IsRejection(err) || errors.Is(err, db.ErrCannotEnforce) {
			_ = c.end(ctx, a) // at worst the entry stays, and says that the outcome is not known
		}
		return placement.Effect{}, err
	}
	after, err := c.lines(ctx, a)
	if err != nil {
		return placement.Effect{}, err
	}
	effect := placement.Effect{Added: without(after, before), Removed: without(before, after)}
	return effect, a.WriteEntry(ctx, c.entry(), placement.Encode(effect))
}

// noted returns the change's entry in a database, or nil.
func (c Change) noted(ctx context.Context, a cluster.Access) (*placement.Effect, error) {
	body, err := a.ReadEntry(ctx, c.entry(), false)
	if body == "" {
		return nil, err
	}
	effect, err := placement.Decode[placement.Effect](body)
	return &effect, err
}

// end removes the entry.
func (c Change) end(ctx context.Context, a cluster.Access) error {
	return a.DeleteEntry(ctx, c.entry())
}
