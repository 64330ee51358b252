package shardtest

import (
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// keyless is an application that makes its tables without foreign keys.
var keyless = setup{config: gorm.Config{DisableForeignKeyConstraintWhenMigrating: true}}

func TestCascadeAcrossDatabasesIsRefused(t *testing.T) {
	c := databases(t, testdb.SQLite, setup{})
	must.OK(t, c.open(setup{}, c.shards...))
	refused := func(err error) {
		t.Helper()
		must.Be(t, err, gormflake.ErrCannotEnforce, "replies.fk_posters_replies", "its cascade stops", `tag Poster.Replies gorm:"constraint:-"`)
	}
	refused(c.db.AutoMigrate(forum...))
	must.Equal(t, c.having(func(m gorm.Migrator) bool { return m.HasTable("posters") }), nil)

	must.OK(t, c.open(keyless, c.shards...))
	must.OK(t, c.db.AutoMigrate(forum...))
	must.OK(t, gormflake.Check(c.db, forum...))
	must.OK(t, c.open(setup{}, c.shards...))
	refused(c.db.AutoMigrate(forum...))
	refused(gormflake.Check(c.db, &Poster{}))
	refused(gormflake.Check(c.db, &Reply{}))
	refused(c.db.Transaction(func(tx *gorm.DB) error { return tx.AutoMigrate(&Reply{}) }))
}

func TestKeyThatCannotBeMadeIsRefusedOnANewTable(t *testing.T) {
	type Shelf struct{ ID sqltype.ID }
	type Book struct {
		ID      sqltype.ID `gormflake:"shard"`
		ShelfID sqltype.ID
		Shelf   Shelf
	}
	type Lender struct {
		ID      sqltype.ID `gormflake:"shard"`
		Shelves []Shelf    `gorm:"many2many:loans"`
	}
	c := databases(t, testdb.SQLite, setup{})
	must.OK(t, c.open(setup{}, c.shards...))
	must.Be(t, c.db.AutoMigrate(&Book{}, &Lender{}), gormflake.ErrCannotEnforce, "books.fk_books_shelf", "tag Book.Shelf", "loans.fk_loans_shelf", "tag Lender.Shelves")
	must.Be(t, c.db.Migrator().CreateTable(&Book{}), gormflake.ErrCannotEnforce, "books.fk_books_shelf")

	must.OK(t, c.open(keyless, c.shards...))
	must.OK(t, c.db.AutoMigrate(&Book{}))
	must.OK(t, c.open(setup{}, c.shards...))
	log := must.CaptureLog(t)
	must.OK(t, c.db.AutoMigrate(&Book{}))
	must.OK(t, gormflake.Check(c.db, &Book{}))
	must.Equal(t, strings.Count(log.String(), "books.fk_books_shelf"), 1)
}

func TestPolymorphicRelationHasNoKeyToRefuse(t *testing.T) {
	type Sticker struct {
		ID        sqltype.ID
		OwnerID   sqltype.ID
		OwnerType string
	}
	type Laptop struct {
		ID       sqltype.ID `gormflake:"shard"`
		Stickers []Sticker  `gorm:"polymorphic:Owner;constraint:OnDelete:CASCADE"`
	}
	t.Parallel()
	c := clusterOf(t, testdb.SQLite, setup{}, &Laptop{}, &Sticker{})
	must.OK(t, gormflake.Check(c.db, &Laptop{}, &Sticker{}))
}
