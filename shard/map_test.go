package shard_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/seeded"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

func ExampleModulo() {
	m, _ := shard.Modulo(4)
	fmt.Println(shard.Slot(636507967185264647), m.Database(636507967185264647))
	// Output: 7 3
}

func TestModuloIsTheRemainder(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		databases := 1 << rapid.IntRange(0, 7).Draw(t, "bits")
		id := rapid.Int64Min(0).Draw(t, "id")
		must.Equal(t, must.Get(shard.Modulo(databases))(t).Database(sqltype.ID(id)), int(id%int64(databases)))
	})
	must.Equal(t, shard.Slot(-1), 127)
}

func TestDealIsEven(t *testing.T) {
	for databases := 1; databases <= shard.Slots; databases++ {
		m := must.Get(shard.Deal(databases))(t)
		counts := make([]int, m.Databases())
		for _, owner := range m.Owners() {
			counts[owner]++
		}
		must.True(t, slices.Max(counts)-slices.Min(counts) <= 1, "%d databases own %v slots", databases, counts)
		must.Equal(t, must.Get(shard.NewMap(m.Owners()))(t), m)
	}
}

func TestBadMaps(t *testing.T) {
	for _, databases := range []int{-4, 0, 3, 256} {
		must.Fail(t, must.Err(shard.Modulo(databases)), "power of two")
	}
	must.Fail(t, must.Err(shard.Deal(129)), "129 databases")
	must.Fail(t, must.Err(shard.NewMap([]int{0})), "128 owners")
	owners := make([]int, shard.Slots)
	owners[5] = 2
	must.Fail(t, must.Err(shard.NewMap(owners)), "database 1 owns no slot")
	owners[5] = -1
	must.Fail(t, must.Err(shard.NewMap(owners)), "slot 5")
}
