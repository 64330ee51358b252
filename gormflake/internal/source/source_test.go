package source_test

import (
	"testing"

	"github.com/gormflake/gormflake/gormflake/internal/source"
	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
)

func TestOneProcessHasOneGeneratorOnAFixedNode(t *testing.T) {
	on := func(node int64) *snowflake.Generator {
		return must.Get(must.Get(source.Fixed(node, nil))(t).Generator(t.Context()))(t)
	}
	first := on(1)
	must.True(t, on(1) == first && on(2) != first, "the generators are not one for each node")
}

func TestLeaseEndsWithTheLastHandleOfItsPool(t *testing.T) {
	pool, store := testdb.SQLite.New(t).Open(t), new(memstore.Store)
	one, other := must.Get(source.Leased(pool, store, nil))(t), must.Get(source.Leased(pool, store, nil))(t)
	g := must.Get(one.Generator(t.Context()))(t)
	must.True(t, must.Get(other.Generator(t.Context()))(t) == g, "each handle has leased a node")

	must.OK(t, one.Close())
	must.Be(t, must.Err(one.Generator(t.Context())), snowflake.ErrClosed)
	must.Get(g.Next())(t)
	must.OK(t, other.Close())
	must.Be(t, must.Err(g.Next()), snowflake.ErrClosed)
}
