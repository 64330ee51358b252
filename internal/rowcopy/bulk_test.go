package rowcopy_test

import (
	"errors"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestCopyIsUsedWhereTheDriverHasIt(t *testing.T) {
	eachPair(t, []testdb.Server{testdb.Postgres, testdb.SQLite}, func(p pair) {
		ctx := p.Context()
		must.Equal(p, rowcopy.HasCopy(ctx, p.source), p.table.Dialect == db.Postgres)
		if p.table.Dialect != db.Postgres {
			return
		}
		must.OK(p, p.source.Exec(ctx, `INSERT INTO things (n, word) VALUES (100, E'\t\n\r'), (101, '\N'), (102, '\.'), (103, '')`))
		stop := errors.New("stop")
		must.Be(p, p.table.CopyRows(ctx, p.source, rowcopy.Labels{}, "1 = 1", func(*rowcopy.Row) error { return stop }), stop)

		var batch rowcopy.Batch
		must.OK(p, p.table.CopyRows(ctx, p.source, rowcopy.Labels{Group: "n % 2"}, "1 = 1", func(row *rowcopy.Row) error {
			if row.Group == 1 {
				return row.Insert(ctx, p.target)
			}
			batch.Add(row)
			return nil
		}))
		must.OK(p, batch.Insert(ctx, p.target))
		must.True(p, rowcopy.IsClash(batch.Insert(ctx, p.target)), "a duplicate has gone unnoticed")
		must.Equal(p, p.shown(p.target), p.shown(p.source))
	})
}

func TestNativeHashesTellEveryChange(t *testing.T) {
	pool := testdb.Postgres.New(t).Open(t)
	testdb.Exec(t, pool, `CREATE TABLE t (id bigint PRIMARY KEY, a int, b int, big bigint, s varchar(9), n numeric, at timestamptz(3), f float8, c bpchar, l int[], u uuid, o bool)`,
		`INSERT INTO t VALUES (1, 1, 2, 4294967296, '', 1.0, '2020-01-01', 0, 'a', '{1}', NULL, NULL), (2, 3, NULL, 0, 'x', NULL, NULL, NULL, NULL, NULL, NULL, true)`)
	table := must.Get(rowcopy.Open(t.Context(), pool, db.Postgres, "t"))(t)
	table.NativeHashes = true
	seen := map[rowcopy.Sum]string{}
	for _, change := range []string{"a = a", "a = b, b = a", "b = 3 - b", "big = big >> 32", "s = NULLIF(s, '')", "s = upper(s)", "n = n * 1.0", "at = at + '1 ms'",
		"f = -f", "c = 'a '", "l = '[2:2]={1}'", "u = gen_random_uuid()", "o = COALESCE(o, false)", "a = COALESCE(a, 0)"} {
		testdb.Exec(t, pool, "UPDATE t SET "+change)
		sum := must.Get(table.Sum(t.Context(), pool, rowcopy.Labels{}, table.Columns, "1 = 1"))(t).ByGroup[0]
		must.True(t, seen[sum] == "", "%s gives the sum of %s", change, seen[sum])
		seen[sum] = change
	}
}
