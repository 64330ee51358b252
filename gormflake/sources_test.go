package gormflake_test

import (
	"context"
	"testing"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/keygen"
	"github.com/gormflake/gormflake/sqltype"
)

func TestOtherSources(t *testing.T) {
	type invoice struct {
		ID     int64     `gormflake:"auto,source=invoices"`
		Trace  string    `gormflake:"auto,source=uuid"`
		Random uuid.UUID `gormflake:"auto,source=uuid4"`
		Object *string   `gormflake:"auto,source=objectid"`
		Own    string    `gormflake:"auto,source=own"`
	}
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		plugin := gormflake.New(
			gormflake.WithSource("invoices", must.Get(keygen.Segments(t.Context(), database.Open(t), "invoices"))(t)),
			gormflake.WithTextSource("own", func(context.Context) (string, error) { return "mine", nil }))
		db, rows := use(t, gormtest.Open(t, database, gorm.Config{}), plugin, &invoice{}), make([]invoice, 2)
		db.ToSQL(func(tx *gorm.DB) *gorm.DB { return tx.Create(&rows) })
		must.Equal(t, rows, make([]invoice, 2))
		must.OK(t, db.Create(&rows).Error)
		var stored invoice
		must.OK(t, db.Take(&stored, 2).Error)
		must.Equal(t, stored, rows[1])
		must.Equal(t, []int{int(uuid.MustParse(stored.Trace).Version()), int(stored.Random.Version()), len(*stored.Object), len(stored.Own)}, []int{7, 4, 24, 4})
	})
}

func TestSourcesThatDoNotFit(t *testing.T) {
	type unknown struct {
		ID int64 `gormflake:"auto,source=nope"`
	}
	type number struct {
		ID sqltype.ID `gormflake:"auto,source=uuid"`
	}
	type stepped struct {
		ID int64 `gormflake:"auto,shard,source=even"`
	}
	even := must.Get(keygen.NewCounter(t.Context(), 2, keygen.Stripe{Offset: 1, Add: func(context.Context, int64) (int64, int64, error) { return 0, 9, nil }}))(t)
	db := openWith(t, testdb.Memory, gormflake.WithSource("even", even))
	for cause, row := range map[string]any{`no source "nope"`: &unknown{}, "cannot hold the text": &number{}, "even step 2": &stepped{}} {
		must.Fail(t, db.Create(row).Error, cause)
	}
}
