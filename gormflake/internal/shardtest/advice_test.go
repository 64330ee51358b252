package shardtest

import (
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestWritesToSeveralDatabasesAreNotToldToPin(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{})
	for _, text := range []string{"INSERT INTO users (id) VALUES (1000), (1001)", "ALTER TABLE users ADD COLUMN score INT"} {
		err := c.db.Exec(text).Error
		must.Be(t, err, gormflake.ErrNoShardKey, "AllShards")
		must.True(t, !strings.Contains(err.Error(), "OnShard"), "%s got the advice: %v", text, err)
		must.OK(t, gormflake.AllShards(c.db).Exec(text).Error)
	}
}

func TestAdviceOfARefusedQueryWorks(t *testing.T) {
	c := newCluster(t, testdb.MariaDB, setup{})
	c.addUsers(4)
	all := gormflake.AllShards(c.db).Session(&gorm.Session{})
	query := func(db *gorm.DB, text string, args ...any) error {
		return db.Raw(text, args...).Scan(new([]map[string]any)).Error
	}

	const union = "SELECT id FROM users WHERE id = ? UNION SELECT id FROM orders WHERE user_id = ?"
	must.Be(t, query(all, union, base, base+1), gormflake.ErrCannotMerge, "a UNION", "same shard key")
	must.Be(t, query(all, "SELECT id FROM users UNION SELECT id FROM users"), gormflake.ErrCannotMerge, "a UNION", "statement of its own")
	must.OK(t, query(all, union, base, base))

	const exists = "SELECT EXISTS (SELECT 1 FROM users WHERE age >= 0)"
	must.Be(t, query(c.db, exists), gormflake.ErrNoShardKey, "select COUNT(*)", "Limit it to one id")
	must.Be(t, query(all, exists), gormflake.ErrCannotMerge, "select COUNT(*)")
	must.OK(t, query(all, "SELECT COUNT(*) FROM users WHERE age >= 0"))

	testdb.Exec(t, c.direct[1], "ALTER TABLE users CHANGE age years BIGINT")
	must.Be(t, query(all, "SELECT * FROM users"), gormflake.ErrCannotMerge, "different columns", "Name the columns")
	must.OK(t, query(all, "SELECT id, name FROM users"))
}
