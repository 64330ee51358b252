package integrations

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

func TestGoRedis(t *testing.T) {
	c, ctx := newCluster(t, testdb.Postgres, ""), t.Context()
	id, client := c.seed()[1], redis.NewClient(&redis.Options{Addr: testdb.Address(t, "redis")})
	defer client.Close()
	key := "session:" + id.String()
	must.Fail(t, client.Set(ctx, key, id, 0).Err(), "BinaryMarshaler")

	err := client.Set(ctx, key, id.String(), 0).Err()
	stored, err := sqltype.Parse(must.Get(client.Get(ctx, key).Val(), err)(t))
	must.OK(t, err)
	must.Equal(t, c.emailOf(stored), "b")

	var session struct {
		User   sqltype.ID     `redis:"user"`
		Editor sqltype.NullID `redis:"editor"`
	}
	must.OK(t, client.HSet(ctx, key+":fields", "user", id.String(), "editor", sqltype.NullID{}.String()).Err())
	must.OK(t, client.HGetAll(ctx, key+":fields").Scan(&session))
	must.True(t, session.User == id && !session.Editor.Valid, "%+v", session)
}

func TestPgxArrays(t *testing.T) {
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		c := newCluster(t, testdb.Postgres, "default_query_exec_mode="+mode)
		ids := c.seed()
		for want, some := range [][]sqltype.ID{nil, ids[:1], ids[2:]} {
			must.Equal(t, len(testdb.Column[string](t, c.db, "SELECT email FROM users WHERE id = ANY($1)", some)), want)
		}
	}
}

func TestPgxArraysWithoutShardSQL(t *testing.T) {
	config := must.Get(pgx.ParseConfig(testdb.Postgres.New(t).With("default_query_exec_mode=simple_protocol").DSN))(t)
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		conn.TypeMap().RegisterDefaultPgType([]sqltype.ID{}, "_int8")
		return nil
	}))
	defer db.Close()
	must.Equal(t, testdb.Value[bool](t, db, "SELECT 9007199254740993 = ANY($1::bigint[])", []sqltype.ID{1, 1<<53 + 1}), true)
}
