package gormflake_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

var deployTime = flag.Duration("deploy", time.Second, "how long each part of TestRollingDeploy runs")

// writeFolders is a process that creates folders of two files for a short while, and prints a dot for each.
func writeFolders(args []string) error {
	server, dsn, withPlugin := testdb.Server(args[0]), args[1], args[2] == "true"
	pool, err := sql.Open(server.Driver(), dsn)
	if err != nil {
		return err
	}
	db, err := gorm.Open(gormtest.Dialector(server, pool), &gorm.Config{Logger: logger.Discard})
	if err == nil && withPlugin {
		err = db.Use(gormflake.Plugin)
	}
	for n, end := 0, time.Now().Add(400*time.Millisecond); err == nil && time.Now().Before(end); n++ {
		name := fmt.Sprint(os.Getpid(), "-", end.UnixMilli(), "-", n)
		if err = db.Create(&folder{Name: name, Files: []file{{Name: name}, {Name: name}}}).Error; err == nil {
			fmt.Print(".")
		}
	}
	return err
}

// Three processes without the plugin and three with it write to the same tables, and start again and again.
func TestRollingDeploy(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		for name, firstID := range map[string]int64{"ordinary counter": 1, "counter that has seen a snowflake": 1 << 56} {
			t.Run(name, func(t *testing.T) {
				database := countedDatabase(t, server)
				pool := database.Open(t)
				testdb.Exec(t, pool, fmt.Sprint("ALTER TABLE folders AUTO_INCREMENT = ", firstID+1), fmt.Sprint("ALTER TABLE files AUTO_INCREMENT = ", firstID+1))
				running, stop := context.WithTimeout(t.Context(), *deployTime)
				defer stop()
				var acknowledged, starts atomic.Int64
				var group errgroup.Group
				for i := range 6 {
					group.Go(func() error {
						for running.Err() == nil {
							var complaints strings.Builder
							process := child.Command(t, "folders", string(server), database.DSN, fmt.Sprint(i%2 == 0))
							process.Stderr = &complaints
							dots, err := process.Output()
							if err != nil {
								return fmt.Errorf("%w: %s", err, &complaints)
							}
							acknowledged.Add(2 * int64(len(dots)))
							starts.Add(1)
						}
						return nil
					})
				}
				must.OK(t, group.Wait())
				whole := testdb.Value[int64](t, pool, "SELECT COUNT(*) FROM folders p JOIN files c ON c.folder_id = p.id AND c.name = p.name")
				t.Logf("%d of %d children lost in %d starts", acknowledged.Load()-whole, acknowledged.Load(), starts.Load())
				must.Equal(t, whole, acknowledged.Load())
				must.Equal(t, testdb.Value[int64](t, pool, "SELECT MAX(id) FROM files") > lowestSnowflake, firstID > 1)
			})
		}
	})
}
