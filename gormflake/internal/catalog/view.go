package catalog

import (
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
	Table
	names map[string]string // its column names to the view's, both in lower case
}

// asView returns nil if the table is none.
func (t Table) asView(ctx context.Context) (*view, error) {
	records, err := t.lookUp(ctx, "SELECT view_definition FROM information_schema.views WHERE table_schema = %s AND table_name = ?")
	if err != nil || len(records) == 0 {
		return nil, err
	}
	return t.readView(records[0]["view_definition"]), nil
}

// readView reads a definition, which the server keeps in one form, with every column spelt out:
// select `db`.`t`.`a` AS `b`,`u`.`c` AS `d` from `db`.`t` join `db`.`x` `u`.
func (t Table) readView(definition string) *view {
	v := new(view)
	query, _ := sqlparse.Parse(t.Dialect, definition).Body.(*sqlparse.Query)
	if query == nil || len(query.Selects) != 1 {
		return v
	}
	for _, source := range sqlparse.Flatten(query.Selects[0].From) {
		database, name, end := sqlparse.SplitName(t.Dialect, definition[source.Start:source.End])
		b := base{Table{t.Pool, t.Dialect, name, definition[source.Start : source.Start+end]}, map[string]string{}}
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
func (t Table) findCounterOfView(ctx context.Context, columns Columns, shown []record) error {
	v, err := t.asView(ctx)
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
			explained[outer] = under[name].Type != ""
			if under[name].Counter {
				columns.markCounter(outer)
			}
		}
	}
	// Where the account cannot see the table, the one sign of a counter is that the view shows it as a default of 0.
	for _, r := range shown {
		if !explained[strings.ToLower(r["field"])] && r["default"] == "0" && r["null"] == "NO" {
			columns.markCounter(r["field"])
		}
	}
	return nil
}

// keysOfView returns the unique keys of the one table under a view, by the view's names. A column that the view
// hides is as unknown as an expression. It returns none where the account cannot see them.
func (t Table) keysOfView(ctx context.Context) ([]UniqueKey, error) {
	v, err := t.asView(ctx)
	if v == nil || len(v.bases) != 1 {
		return nil, err
	}
	columns, err := t.Columns(ctx)
	if err != nil {
		return nil, err
	}
	keys, err := v.bases[0].UniqueKeys(ctx)
	if db.IsDenied(err) {
		return nil, nil
	}
	for _, key := range keys {
		for i, part := range key.parts {
			key.parts[i].column = columns.Named(v.bases[0].names[strings.ToLower(part.column)]).Name
		}
	}
	return keys, err
}

// Owner returns the name of the MySQL table that stores a column: the table's own, or for a view that of the
// table under it. It returns "" where the account cannot see which that is.
func (t Table) Owner(ctx context.Context, column string) (string, error) {
	owner, err := t.owner(ctx, column)
	return owner.Name, err
}

func (t Table) owner(ctx context.Context, column string) (Table, error) {
	v, err := t.asView(ctx)
	if v == nil {
		return t, err
	}
	for _, b := range v.bases {
		for name, outer := range b.names {
			if strings.EqualFold(outer, column) {
				return b.owner(ctx, name)
			}
		}
	}
	return Table{}, nil
}
