package statement

import (
	"context"
	"database/sql"
	"errors"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/router/session"
)

// A Callback is one step of GORM's work on a statement.
type Callback = func(*gorm.DB)

// Wrap wraps GORM's callbacks of these names, in every kind of statement that has them.
func Wrap(db *gorm.DB, wrap func(next Callback) Callback, names ...string) (err error) {
	c := db.Callback()
	for _, kind := range []interface {
		Get(name string) Callback
		Replace(name string, callback Callback) error
	}{c.Create(), c.Query(), c.Update(), c.Delete(), c.Row(), c.Raw()} {
		for _, name := range names {
			if next := kind.Get(name); next != nil {
				err = errors.Join(err, kind.Replace(name, wrap(next)))
			}
		}
	}
	return err
}

// RunOn runs a callback with another pool than the statement's own.
func RunOn(db *gorm.DB, pool gorm.ConnPool, next Callback) {
	before := db.Statement.ConnPool
	db.Statement.ConnPool = pool
	next(db)
	db.Statement.ConnPool = before
}

// A CheckedPool sends only the statements that pass its check.
type CheckedPool struct {
	gorm.ConnPool
	Check func(ctx context.Context, text string, args []any) error
}

// ExecContext implements gorm.ConnPool.
func (p CheckedPool) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	if err := p.Check(ctx, text, args); err != nil {
		return nil, err
	}
	return p.ConnPool.ExecContext(ctx, text, args...)
}

// QueryContext implements gorm.ConnPool.
func (p CheckedPool) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	if err := p.Check(ctx, text, args); err != nil {
		return nil, err
	}
	return p.ConnPool.QueryContext(ctx, text, args...)
}

// QueryRowContext implements gorm.ConnPool.
func (p CheckedPool) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	if err := p.Check(ctx, text, args); err != nil {
		return session.ErrorRow(err)
	}
	return p.ConnPool.QueryRowContext(ctx, text, args...)
}
