package vitess

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/vtgate"
)

// checkUpdate refuses a change that the column's collation sees and vtgate's does not. The lookup would keep the old value, so that
// a query by the new one would miss the row, and another row could take it too.
func (c *writeChecker) checkUpdate(ctx context.Context, conn db.Querier, text string, args []any) error {
	s := sqlparse.Parse(db.MySQL, text)
	update, ok := s.Body.(*sqlparse.Update)
	if !ok || len(args) != s.Arguments {
		return nil
	}
	for _, source := range sqlparse.Flatten(update.Sources) {
		t, err := c.of(ctx, conn, text[source.Start:source.End])
		if err != nil {
			return err
		}
		for _, v := range t.lookups {
			set := slices.DeleteFunc(slices.Clone(update.Set), func(a sqlparse.Assignment) bool {
				return a.Value == nil || a.Table != "" && a.Table != source.Alias || !schema.HasName(v.Names(), a.Column)
			})
			differs := func(a sqlparse.Assignment) bool {
				return !slices.Contains([]string{"", vtgate.Collation}, t.collations[a.Column])
			}
			if !slices.ContainsFunc(set, differs) {
				continue
			}
			query, values := t.unnoticedRows(s, args, source, set)
			if found, err := db.LastRow(ctx, conn, query, values...); err != nil {
				return err
			} else if found != nil {
				return fmt.Errorf("%w: Vitess would miss a change of only case or accents in the unique value %s (%s). Commit another value in between", plan.ErrCannotEnforce, source.Table.Name, v.Columns)
			}
		}
	}
	return nil
}

// unnoticedRows returns a query for a row that some assignments of an UPDATE change, and that vtgate takes for unchanged.
func (t vindexed) unnoticedRows(s *sqlparse.Statement, args []any, source *sqlparse.Source, set []sqlparse.Assignment) (string, []any) {
	w, update := sqlparse.NewWriter(s, args), s.Body.(*sqlparse.Update)
	unchanged := func(asVtgate bool) {
		w.Add("(TRUE")
		for _, a := range set {
			column := s.Text[source.Label.Start:source.Label.End] + "." + db.MySQL.Quote(a.Column)
			before, after := "(", ")"
			if asVtgate && t.collations[a.Column] != "" {
				before, after = "CONVERT(", " USING utf8mb4) COLLATE "+vtgate.Collation
			}
			w.Add(" AND " + before + column + after + " <=> " + before)
			w.Copy(a.Value.Span)
			w.Add(after)
		}
		w.Add(")")
	}
	tokens, sources := sqlparse.Tokens(db.MySQL, s.Text), update.Sources
	end := slices.IndexFunc(tokens, func(t sqlparse.Token) bool { return t.Is("set") && t.Start >= sources[len(sources)-1].End })
	w.Add("SELECT 1 FROM ")
	w.Copy(sqlparse.Span{Start: sources[0].Start, End: tokens[end-1].End})
	w.Add(" WHERE ")
	if update.Where != nil {
		w.Add("(")
		w.Copy(update.Where.Span)
		w.Add(") AND ")
	}
	unchanged(true)
	w.Add(" AND NOT ")
	unchanged(false)
	w.Add(" LIMIT 1 FOR UPDATE")
	return w.Result()
}
