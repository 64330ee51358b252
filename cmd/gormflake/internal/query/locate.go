package query

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/sqltype"
)

// A Match asks for the rows with a value in a column. With no column, the value is the row's own ID.
type Match struct{ Column, Value string }

// A Place is a database that has some of the rows.
type Place struct {
	Database string `json:"database"`
	// Home is true of the home database, whatever its name.
	Home bool `json:"home"`
	// Slots are those of the rows. A table that is not sharded has none.
	Slots []int `json:"slots,omitempty"`
	Rows  int64 `json:"rows"`
}

// Locate returns the databases that have the rows which meet every match. It is an error if there is no such row.
func (c *Cluster) Locate(ctx context.Context, table string, matches []Match) (places []Place, err error) {
	s, t := c.router.Snapshot(), c.sharded(table)
	d := s.Home.Dialect
	slot, groups, keys := "0", "", placement.Table{}
	if t != nil {
		slot, groups, keys, table = t.Slot(d), " GROUP BY 1 ORDER BY 1", *t, t.Name
	}
	var conditions []string
	var args []any
	var belongs string
	for _, m := range matches {
		column, value := cmp.Or(m.Column, keys.ID.Name, keys.Key.Name, "id"), any(m.Value)
		if m.Column == "" || keys.Key.Is(column) || keys.ID.Is(column) { // MySQL would take any text for some number
			id, err := sqltype.Parse(m.Value)
			if err != nil {
				return nil, errors.New("the value is not an ID, which is a whole decimal number. For another value, write COLUMN=VALUE")
			}
			if value = id.Int64(); keys.Key.Is(column) && keys.Key.Text || keys.ID.Is(column) && keys.ID.Text {
				value = id.String()
			}
			if keys.Key.Is(column) || keys.ID.Is(column) && id > keys.Floor {
				belongs = fmt.Sprintf(". A row with this %s belongs in database %s", column, s.Owner(id).Name)
			}
		}
		args = append(args, value)
		conditions = append(conditions, d.Quote(column)+" = "+d.Placeholder(len(args)))
	}
	text := "SELECT " + slot + ", COUNT(*) FROM " + d.QuoteTable(table) + " WHERE " + strings.Join(conditions, " AND ") + groups
	err = c.Read(ctx, text, args, func(rows *sql.Rows) error {
		for s = c.router.Snapshot(); rows.Next(); {
			var slot int
			var count int64
			if err := rows.Scan(&slot, &count); err != nil || count == 0 {
				return err
			}
			if t == nil {
				places = []Place{{Database: s.Home.Name, Home: true, Rows: count}}
				continue
			}
			owner := s.Owner(sqltype.ID(slot))
			at := slices.IndexFunc(places, func(p Place) bool { return p.Database == owner.Name })
			if at < 0 {
				at, places = len(places), append(places, Place{Database: owner.Name, Home: owner == s.Home})
			}
			places[at].Slots, places[at].Rows = append(places[at].Slots, slot), places[at].Rows+count
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w%s", err, belongs)
	case places == nil:
		return nil, fmt.Errorf("%s has no such row%s", table, belongs)
	}
	return places, nil
}
