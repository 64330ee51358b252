package gormflake_test

import (
	"errors"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

type serial int64

type everyKind struct {
	ID       sqltype.ID
	Int64    int64          `gormflake:"auto"`
	Uint64   uint64         `gormflake:"auto"`
	Int      int            `gormflake:"auto"`
	Uint     uint           `gormflake:"auto"`
	Named    serial         `gormflake:"auto"`
	Pointer  *int64         `gormflake:"auto"`
	ToZero   *serial        `gormflake:"auto"`
	Text     string         `gormflake:"auto"`
	Null     sqltype.NullID `gormflake:"auto"`
	Untagged sqltype.ID

	seenByHook sqltype.ID
}

func (e *everyKind) BeforeCreate(*gorm.DB) error {
	e.seenByHook = e.ID
	if e.Text == "" {
		return errors.New("the hook ran before the plugin")
	}
	return nil
}

func TestEveryKindOfFieldIsFilled(t *testing.T) {
	testdb.Each(t, testdb.All, func(t *testing.T, server testdb.Server) {
		db, sharedZero := open(t, server, &everyKind{}), new(serial)
		rows := []everyKind{{ToZero: sharedZero}, {ToZero: sharedZero}, {Int64: 7}}
		must.OK(t, db.Create(&rows).Error)

		ids := map[int64]bool{}
		for _, row := range rows {
			for _, id := range []int64{
				row.ID.Int64(), row.Int64, int64(row.Uint64), int64(row.Int), int64(row.Uint), int64(row.Named), *row.Pointer,
				int64(*row.ToZero), must.Get(sqltype.Parse(row.Text))(t).Int64(), row.Null.ID.Int64(),
			} {
				ids[id] = true
				must.True(t, id > lowestSnowflake || id == 7, "%d in %+v", id, row)
			}
			must.Equal(t, []sqltype.ID{row.seenByHook, row.Untagged}, []sqltype.ID{row.ID, 0})
			stored := everyKind{seenByHook: row.ID}
			must.OK(t, db.Take(&stored, row.ID).Error)
			must.Equal(t, stored, row)
		}
		must.Equal(t, []int64{int64(len(ids)), rows[2].Int64, int64(*sharedZero)}, []int64{30, 7, 0})
	})
}

type embedsModel struct {
	gorm.Model `gormflake:"auto"`
	Name       string
}

type Base struct{ ID *sqltype.ID }

type embedsPointer struct {
	*Base
	Name string
}

type composite struct {
	Tenant string `gorm:"primaryKey;size:20"`
	ID     int64  `gorm:"primaryKey" gormflake:"auto"`
}

type textKey struct {
	ID string `gormflake:"auto"`
}

type optedOut struct {
	ID   sqltype.ID `gormflake:"-"`
	Name string
}

type counted struct {
	ID     uint
	Number int64 `gormflake:"auto"`
}

func TestShapesOfKey(t *testing.T) {
	testdb.Each(t, testdb.All, func(t *testing.T, server testdb.Server) {
		db := open(t, server, &embedsModel{}, &embedsPointer{}, &composite{}, &textKey{}, &optedOut{}, &counted{})
		model, pointer, pair, text, out, mixed := embedsModel{}, embedsPointer{}, composite{Tenant: "a"}, textKey{}, optedOut{}, counted{}
		for _, row := range []any{&model, &pointer, &pair, &text, &out, &mixed} {
			must.OK(t, db.Create(row).Error)
			must.OK(t, db.Take(row).Error)
		}
		for _, id := range []int64{int64(model.ID), pointer.ID.Int64(), pair.ID, must.Get(sqltype.Parse(text.ID))(t).Int64(), mixed.Number} {
			isSnowflake(t, id)
		}
		must.Equal(t, out.ID, 0)
		must.Equal(t, mixed.ID, 1)
		// Both columns are in the key.
		must.OK(t, db.Create(&composite{Tenant: "b", ID: pair.ID}).Error)
		must.Fail(t, db.Create(&pair).Error)
	})
}

type account struct {
	ID      sqltype.ID
	Profile profile
}

type profile struct {
	AccountID sqltype.ID `gorm:"primaryKey"`
	Bio       string
}

func TestKeyThatIsAForeignKeyIsNotFilled(t *testing.T) {
	db := use(t, gormtest.Open(t, testdb.Memory.New(t), gorm.Config{}), gormflake.Plugin, &profile{}, &account{})
	a := account{Profile: profile{Bio: "x"}}
	must.OK(t, db.Create(&a).Error)
	must.Equal(t, a.Profile.AccountID, a.ID)
	must.Fail(t, db.Create(&profile{Bio: "orphan"}).Error, "profile.AccountID", "foreign key")
	must.Equal(t, count(t, db, "profiles"), 1)
}

func TestBadTags(t *testing.T) {
	type unknownOption struct {
		ID int64 `gormflake:"auto,snow"`
	}
	type narrow struct {
		ID int32 `gormflake:"auto"`
	}
	type float struct {
		ID    sqltype.ID
		Value float64 `gormflake:"auto"`
	}
	type unexported struct {
		ID     sqltype.ID
		number int64 `gormflake:"auto"`
	}
	type readOnly struct {
		ID int64 `gorm:"->" gormflake:"auto"`
	}
	db := open(t, testdb.Memory)
	for cause, row := range map[string]any{
		`unknownOption.ID|unknown option "snow"`: &unknownOption{}, "narrow.ID|int32 cannot hold": &narrow{}, "float.Value|float64": &float{},
		"unexported.number|exported": &unexported{number: 0}, "readOnly.ID|out of INSERT": &readOnly{},
	} {
		for _, err := range []error{db.AutoMigrate(row), db.Create(row).Error, gormflake.Check(db, row)} {
			must.Fail(t, err, strings.Split(cause, "|")...)
		}
	}
	must.Equal(t, count(t, db, "sqlite_master"), 0)
}

func TestNullIDRefersToAGormModel(t *testing.T) {
	type shelf struct {
		gorm.Model `gormflake:"auto"`
	}
	type jar struct {
		ID      sqltype.ID
		ShelfID sqltype.NullID
		Shelf   *shelf
	}
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db, created, loaded := open(t, server, &shelf{}, &jar{}), jar{Shelf: new(shelf)}, jar{}
		must.OK(t, db.Create(&created).Error)
		must.OK(t, db.Preload("Shelf").Take(&loaded).Error)
		isSnowflake(t, loaded.Shelf.ID)
		must.Equal(t, loaded.ShelfID, sqltype.NullID{ID: sqltype.ID(created.Shelf.ID), Valid: true})
	})
}

func TestMapIsFilledWhereAStructWasWritten(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db, row := open(t, server), map[string]any{"text": "map"}
		testdb.Exec(t, gormtest.Pool(t, db), "CREATE TABLE notes_2027 (id BIGINT NOT NULL PRIMARY KEY, text TEXT)")
		must.OK(t, db.Table("notes_2027").Create(&Note{}).Error)
		must.OK(t, db.Table("notes_2027").Create(row).Error)
		stored := testdb.Value[int64](t, gormtest.Pool(t, db), "SELECT id FROM notes_2027 WHERE text = 'map'")
		must.Equal(t, row, map[string]any{"text": "map", "id": sqltype.ID(stored), "@id": stored})
	})
}
