package schema

import (
	"cmp"
	"context"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A view is a MySQL view. The server shows neither the keys nor the counter of the tables under it.
type view struct {
	// bases is empty if the account may not see the definition.
	bases []base
}

// A base is a table or another view, with the columns that the view passes through unchanged.
type base struct {
	Handle
	names map[string]string // its column names to the view's, both in lower case
}

// asView returns nil if the table is none.
func (h Handle) asView(ctx context.Context) (*view, error) {
	where, args := h.where("table_schema", "table_name")
	row, err := db.LastRow(ctx, h.Conn, "SELECT view_definition FROM information_schema.views WHERE "+where, args...)
	if err != nil || row == nil {
		return nil, err
	}
	return h.readView(row[0]), nil
}

// readView reads a definition, which the server keeps in one form, with every column spelt out:
// select `db`.`t`.`a` AS `b`,`u`.`c` AS `d` from `db`.`t` join `db`.`x` `u`.
func (h Handle) readView(definition string) *view {
	v := new(view)
	query, _ := sqlparse.Parse(h.Dialect, definition).Body.(*sqlparse.Query)
	if query == nil || len(query.Selects) != 1 {
		return v
	}
	for _, source := range sqlparse.Flatten(query.Selects[0].From) {
		database, name, end := sqlparse.SplitName(h.Dialect, definition[source.Start:source.End])
		b := base{Handle{h.Conn, h.Dialect, name, definition[source.Start : source.Start+end]}, map[string]string{}}
		for _, item := range query.Selects[0].Items {
			if item.Expr.Kind == sqlparse.Column && item.Expr.Table == source.Alias {
				b.names[item.Expr.Name] = item.Alias
			}
		}
		if database != "" && len(b.names) > 0 {
			v.bases = append(v.bases, b)
		}
	}
	return v
}

// findCounterOfView marks the column through which a view reaches a counter.
func (h Handle) findCounterOfView(ctx context.Context, columns []*Column) error {
	v, err := h.asView(ctx)
	if v == nil {
		return err
	}
	explained := map[string]bool{}
	for _, b := range v.bases {
		under, err := b.Columns(ctx)
		if err != nil {
			return err
		}
		for name, outer := range b.names {
			stored := columnNamed(under, name)
			explained[outer] = stored != nil
			if c := columnNamed(columns, outer); c != nil && stored != nil && stored.Counter {
				c.Counter = true
			}
		}
	}
	// Where the account cannot see the table, the one sign of a counter is that the view shows it as a default of 0.
	for _, c := range columns {
		c.Counter = c.Counter || !explained[strings.ToLower(c.Name)] && c.defaultsToZero && !c.Nullable
	}
	return nil
}

// keysOfView returns the unique keys of the one table under a view, by the view's names. A column that the view
// hides is as unknown as an expression. It returns none where the account cannot see them.
func (h Handle) keysOfView(ctx context.Context) ([]Index, error) {
	v, err := h.asView(ctx)
	if v == nil || len(v.bases) != 1 {
		return nil, err
	}
	columns, err := h.Columns(ctx)
	if err != nil {
		return nil, err
	}
	keys, err := v.bases[0].UniqueKeys(ctx)
	if db.IsDenied(err) {
		return nil, nil
	}
	var shown []Index
	for _, key := range keys {
		for _, part := range key.Parts {
			outer := cmp.Or(columnNamed(columns, v.bases[0].names[strings.ToLower(part.Column)]), new(Column))
			shown = addPart(shown, Index{Name: key.Name, Primary: key.Primary, Unique: true}, Part{outer.Name, part.Prefix}, anExpression, "")
		}
	}
	return shown, err
}

// Owner returns the MySQL table that stores a column: this one, or for a view the table under it. That has no Name where the
// account cannot see which it is.
func (h Handle) Owner(ctx context.Context, column string) (Handle, error) {
	v, err := h.asView(ctx)
	if v == nil {
		return h, err
	}
	for _, b := range v.bases {
		for name, outer := range b.names {
			if strings.EqualFold(outer, column) {
				return b.Owner(ctx, name)
			}
		}
	}
	return Handle{}, nil
}
