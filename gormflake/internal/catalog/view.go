package catalog

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// A view is a MySQL view. The server shows neither the keys nor the counter of the tables under it.
type view struct {
	// bases is empty if the account may not see the definition.
	bases []base
}

// A base is a table or another view, with the columns that the view passes through unchanged.
type base struct {
	Table
	names map[string]string // its lower-case column names to the view's
}

// The server keeps a definition in one form: select `db`.`t`.`a` AS `b`,`u`.`c` AS `d` from `db`.`t` join `db`.`x` `u`.
const quotedWord = "(`(?:[^`]|``)+`)"

var (
	plainColumn = regexp.MustCompile(`(?:^select |,)(?:` + quotedWord + `\.)?` + quotedWord + `\.` + quotedWord + ` AS ` + quotedWord)
	sourceTable = regexp.MustCompile(`(?:from|join) \(*` + quotedWord + `\.` + quotedWord + `(?: ` + quotedWord + `)?`)
)

// asView returns nil if the table is none.
func (t Table) asView(ctx context.Context) (*view, error) {
	records, err := t.lookUp(ctx, "SELECT view_definition FROM information_schema.views WHERE table_schema = %s AND table_name = ?")
	if err != nil || len(records) == 0 {
		return nil, err
	}
	definition := records[0]["view_definition"]
	aliases := map[string][2]string{}
	for _, parts := range sourceTable.FindAllStringSubmatch(definition, -1) {
		aliases[cmp.Or(parts[3], parts[2])] = [2]string{parts[1], parts[2]}
	}
	v := new(view)
	for _, parts := range plainColumn.FindAllStringSubmatch(definition, -1) {
		database, table := parts[1], parts[2]
		if database == "" {
			database, table = aliases[table][0], aliases[table][1]
		}
		if database == "" {
			continue // a derived table
		}
		quoted := database + "." + table
		at := slices.IndexFunc(v.bases, func(b base) bool { return b.Quoted == quoted })
		if at < 0 {
			at = len(v.bases)
			v.bases = append(v.bases, base{Table{t.Pool, t.Dialect, unquote(table), quoted}, map[string]string{}})
		}
		v.bases[at].names[strings.ToLower(unquote(parts[3]))] = unquote(parts[4])
	}
	return v, nil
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
		if !explained[r["field"]] && r["default"] == "0" && r["null"] == "NO" {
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
	keys, err := v.bases[0].uniqueKeys(ctx)
	if dialect.IsDenied(err) {
		return nil, nil
	}
	for _, key := range keys {
		for i, part := range key.parts {
			key.parts[i].column = v.bases[0].names[strings.ToLower(part.column)]
		}
	}
	return keys, err
}

// Owner returns the name of the MySQL table that stores a column: the table's own, or for a view that of the
// table under it. It returns "" where the account cannot see which that is.
func (t Table) Owner(ctx context.Context, column string) (string, error) {
	v, err := t.asView(ctx)
	if v == nil {
		return t.Name, err
	}
	for _, b := range v.bases {
		for name, outer := range b.names {
			if strings.EqualFold(outer, column) {
				return b.Owner(ctx, name)
			}
		}
	}
	return "", nil
}
