package verify_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/verify"
)

var (
	users     = &placement.Table{Name: "users", Key: placement.Column{Name: "id"}}
	orders    = &placement.Table{Name: "orders", Key: placement.Column{Name: "user_id"}, ID: placement.Column{Name: "id"}}
	oldOrders = &placement.Table{Name: "orders", Key: orders.Key, ID: orders.ID, Strays: true}
	items     = &placement.Table{Name: "items", Key: placement.Column{Name: "order_id"}}
	plans     = &placement.Table{Name: "plans", Broadcast: true}
)

func TestWhichForeignKeysCrossDatabases(t *testing.T) {
	for name, c := range map[string]struct {
		from, to         *placement.Table
		column, onDelete string
		problem          string
	}{
		"both at home":             {column: "x"},
		"by the shard key":         {from: orders, to: users, column: "user_id"},
		"grandchild":               {from: items, to: orders, column: "order_id"},
		"to a broadcast table":     {from: users, to: plans, column: "plan_id"},
		"from a broadcast table":   {from: plans, column: "x"},
		"by another column":        {from: orders, to: users, column: "seller_id", problem: "are placed by user_id"},
		"to old IDs":               {from: items, to: oldOrders, column: "order_id", problem: "IDs from before a migration"},
		"from the home":            {to: users, column: "user_id", problem: "is in the home database"},
		"to the home":              {from: users, column: "x", onDelete: "CASCADE", problem: "its cascade stops too"},
		"cascade into every shard": {from: plans, column: "x", onDelete: "CASCADE", problem: "cannot reach the copies"},
	} {
		t.Run(name, func(t *testing.T) {
			key := schema.ForeignKey{Columns: []string{c.column}, ParentColumns: []string{"id"}, OnDelete: c.onDelete}
			finding, crosses := verify.Reference{ForeignKey: key, From: c.from, To: c.to}.Crossing()
			must.Equal(t, crosses, c.problem != "")
			must.Contain(t, finding.Problem, c.problem)
		})
	}
}
