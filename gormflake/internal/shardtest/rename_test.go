package shardtest

import (
	"regexp"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

func TestAdviceOfARefusedRenameWorks(t *testing.T) {
	type Guest struct {
		ID    sqltype.ID `gormflake:"shard"`
		Email string     `gorm:"uniqueIndex:one_email" gormflake:"unique"`
	}
	type Room struct {
		ID   sqltype.ID `gormflake:"broadcast"`
		Name string
	}
	type Client struct {
		Number sqltype.ID `gorm:"primaryKey" gormflake:"shard"`
		Email  string     `gorm:"uniqueIndex:one_email" gormflake:"unique"`
	}
	type Hall Room
	for _, front := range []string{"gorm", "shardsql"} {
		t.Run("sqlite/"+front, func(t *testing.T) {
			c := clusterOf(t, testdb.SQLite, setup{}, &Guest{}, &Room{})
			must.OK(t, c.db.Create(&[]Guest{{base, "a"}, {base + 1, "b"}}).Error)
			must.OK(t, c.db.Create(&Room{}).Error)
			home, old := c.home.Open(t), c
			if front == "shardsql" {
				old = c.throughSQL(gorm.Config{})
			}
			var changes [][2]string // each statement, with the DELETE that its refusal gives
			for _, text := range []string{"ALTER TABLE guests RENAME COLUMN id TO number", "ALTER TABLE guests RENAME TO clients", "ALTER TABLE rooms RENAME TO halls"} {
				err := old.all().Exec(text).Error
				must.Fail(t, err, "Stop the applications", "verify --repair")
				must.True(t, !strings.Contains(err.Error(), "Pin it"), "the advice is to pin: %v", err)
				forget := regexp.MustCompile(`DELETE FROM .*?\)`).FindString(err.Error())
				changes = append(changes, [2]string{text, forget})
			}
			must.Fail(t, c.db.Migrator().RenameTable(&Guest{}, "clients"), changes[1][1])
			must.Fail(t, c.db.Migrator().RenameColumn(&Guest{}, "ID", "number"), changes[0][1])
			must.OK(t, gormflake.Close(c.db))

			for _, change := range changes {
				for _, pool := range c.direct {
					testdb.Exec(t, pool, change[:]...)
				}
				testdb.Exec(t, home, change[1])
			}
			testdb.Exec(t, home, changes[2][0])
			if front == "shardsql" {
				c.throughSQL(gorm.Config{}, shardsql.WithTables(shardsql.Table{Name: "clients", Key: "number", Unique: []string{"email"}}, shardsql.Table{Name: "halls", Broadcast: true}))
			}
			must.OK(t, c.open(setup{config: translating}, c.shards...))
			if front == "gorm" {
				must.OK(t, gormflake.Check(c.db, &Client{}, &Hall{}))
			}
			must.OK(t, gormflake.Repair(c.db))

			var found Client
			must.OK(t, c.db.Take(&found, "email = 'b'").Error)
			must.Equal(t, found.Number, base+1)
			must.Be(t, c.db.Create(&Client{base + 2, "a"}).Error, gorm.ErrDuplicatedKey)
			must.OK(t, c.db.Create(&Hall{}).Error)
			must.Equal(t, c.copiesOf("halls"), 2)
		})
	}
}
