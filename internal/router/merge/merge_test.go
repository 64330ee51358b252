package merge_test

import (
	"errors"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/merge"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/testkit/fakesession"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

// firstColumn merges a query, and returns the values of its one column.
func firstColumn(t *testing.T, f *fakesession.Fake, text string) (values []int, err error) {
	answer, err := merge.Query(t.Context(), f.Statement(text), merge.NewMemory())
	if err != nil {
		return nil, err
	}
	rows := must.Get(answer.Replay(t.Context()))(t)
	defer rows.Close()
	for rows.Next() {
		values = append(values, 0)
		must.OK(t, rows.Scan(&values[len(values)-1]))
	}
	return values, rows.Err()
}

func TestAPageIsCutFromTheMergedOrder(t *testing.T) {
	f := fakesession.New(t, db.Postgres)
	f.Shards[0].ExpectQuery("LIMIT 3").WillReturnRows(fakesession.Rows(2, 80, 8, 20, 2))
	f.Shards[1].ExpectQuery("LIMIT 3").WillReturnRows(fakesession.Rows(2, 90, 9, 50, 5, 30, 3))
	must.Equal(t, must.Get(firstColumn(t, f, "SELECT age FROM users ORDER BY id DESC LIMIT 2 OFFSET 1"))(t), []int{80, 50})
}

func TestAnErrorInOneDatabaseIsNoShortAnswer(t *testing.T) {
	f, cut := fakesession.New(t, db.Postgres), errors.New("cut off")
	f.Shards[0].ExpectQuery("SELECT").WillReturnRows(fakesession.Rows(1, 1))
	f.Shards[1].ExpectQuery("SELECT").WillReturnRows(fakesession.Rows(1, 2, 3).RowError(1, cut))
	must.Be(t, must.Err(firstColumn(t, f, "SELECT age FROM users")), cut, "database 1")
}

func TestTheLimitCountsOnlyRowsThatHaveToBeHeld(t *testing.T) {
	f := fakesession.New(t, db.Postgres)
	f.MergeLimit = 3
	for _, shard := range f.Shards {
		shard.ExpectQuery("SELECT").WillReturnRows(fakesession.Rows(2, 1, 1, 2, 2))
		shard.ExpectBegin()
		shard.ExpectQuery("FOR UPDATE").WillReturnRows(fakesession.Rows(2, 1, 1, 2, 2))
		shard.ExpectRollback()
	}
	must.Equal(t, must.Get(firstColumn(t, f, "SELECT age FROM users ORDER BY id"))(t), []int{1, 1, 2, 2})
	f.Begin()
	must.Be(t, must.Err(firstColumn(t, f, "SELECT age FROM users ORDER BY id FOR UPDATE")), plan.ErrCannotMerge, "3 rows")
	must.OK(t, f.Tx.Rollback())
}
