package shardtest

import (
	"database/sql"
	"errors"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

func TestRowSecurityHoldsInEveryDatabase(t *testing.T) {
	onBothFronts(t, postgres, setup{}, func(c *cluster) {
		c.addUsers(4)
		role := testdb.Value[string](c, c.home.Account(c, "SELECT").Open(c), "SELECT current_user")
		for n, pool := range c.direct {
			testdb.Exec(c, pool, "GRANT USAGE ON SCHEMA "+c.shards[n].Schema+" TO "+role, "GRANT SELECT ON users TO "+role)
		}
		must.OK(c, allShards(c.db).Exec("ALTER TABLE users ENABLE ROW LEVEL SECURITY").Error)
		must.OK(c, allShards(c.db).Exec("CREATE POLICY own ON users USING (id::text = current_setting('app.user', true))").Error)
		visible := func(tx *gorm.DB) (ids []sqltype.ID) {
			must.OK(c, allShards(tx).Model(&User{}).Pluck("id", &ids).Error)
			return ids
		}

		must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
			must.OK(c, tx.Take(&User{}, base+1).Error) // one database joins before the settings, and the others after
			must.OK(c, tx.Exec("SET LOCAL ROLE "+role).Error)
			must.OK(c, tx.Raw("SELECT set_config('app.user', ?, true)", (base+2).String()).Scan(new(string)).Error)
			must.Be(c, tx.Transaction(func(tx *gorm.DB) error {
				must.OK(c, tx.Exec("SET LOCAL ROLE NONE").Error)
				return errAbort
			}), errAbort)
			must.Equal(c, visible(tx), []sqltype.ID{base + 2})
			return nil
		}))
		must.Equal(c, len(visible(c.db)), 4)
	})
}

func TestSessionSettingsHoldOrAreRefused(t *testing.T) {
	onBothFronts(t, testdb.MySQLs, setup{}, func(c *cluster) {
		c.addUsers(2)
		tenant := func(db *gorm.DB) (value sql.NullInt64, err error) {
			return value, db.Raw("SELECT @tenant + 0 FROM users WHERE id = ?", base+1).Row().Scan(&value)
		}
		must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
			must.OK(c, tx.Exec("SET @tenant = ?", 7).Error)
			must.Equal(c, must.Get(tenant(tx))(c).Int64, 7)
			return nil
		}))
		must.Equal(c, must.Get(tenant(c.db))(c).Valid, false) // it has not stayed in the shard's pool

		for _, setting := range []string{"SET @tenant = UUID_SHORT()", "SELECT 7 INTO @tenant", "USE " + c.shards[0].Schema} {
			tx := c.db.Begin()
			must.OK(c, tx.Exec(setting).Error)
			must.Be(c, must.Err(tenant(tx)), gormflake.ErrSecondDatabase, "setting")
			must.OK(c, tx.Rollback().Error)
		}
		tx := c.db.Begin()
		defer tx.Rollback()
		must.Get(tenant(tx))(c)
		must.Be(c, tx.Exec("SET @tenant = UUID_SHORT()").Error, gormflake.ErrSecondDatabase)
		must.Fail(c, tx.Exec("COMMIT").Error, "one database only")
		must.Fail(c, tx.Exec("SELECT 1; COMMIT").Error, "one database only")
	})
}

func TestUsualSettingsAreRepeated(t *testing.T) {
	onBothFronts(t, postgres, setup{}, func(c *cluster) {
		c.addUsers(2)
		testdb.Exec(c, c.home.Open(c), "ALTER TABLE countries ADD CONSTRAINT once UNIQUE (name) DEFERRABLE")
		for _, text := range []string{
			"SET LOCAL app.current_tenant = 'global'", "SET LOCAL app.other = 1; SET LOCAL app.current_tenant = 'global';",
			"SELECT pg_catalog.set_config('app.current_tenant', 'global', true)",
		} {
			must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
				var value string
				must.OK(c, errors.Join(tx.Exec(text).Error, tx.Exec("SET CONSTRAINTS once DEFERRED").Error))
				must.OK(c, tx.Raw("SELECT current_setting('app.current_tenant') FROM users WHERE id = ?", base+1).Scan(&value).Error)
				must.Equal(c, value, "global")
				must.OK(c, tx.Exec("INSERT INTO countries (id, name) VALUES (1, 'twin'), (2, 'twin')").Error)
				return tx.Exec("DELETE FROM countries").Error
			}))
		}
	})
}
