package gormflake_test

import (
	"database/sql"
	"fmt"
	"os/exec"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestMain(m *testing.M) {
	child.Main(m, map[string]child.Program{"insert": insertNotes, "folders": writeFolders})
}

// insertNotes is an application with no configuration that never calls Close.
func insertNotes(args []string) error {
	server, dsn := testdb.Server(args[0]), args[1]
	rounds, _ := strconv.Atoi(args[2])
	pool, err := sql.Open(server.Driver(), dsn)
	if err != nil {
		return err
	}
	db, err := gorm.Open(gormtest.Dialector(server, pool))
	if err == nil {
		err = db.Use(gormflake.Plugin)
	}
	for i := 0; err == nil && i < rounds; i++ {
		err = db.Create(&Note{}).Error
		if err == nil {
			err = db.Create(make([]Note, 9)).Error
		}
	}
	return err
}

func runInserter(t *testing.T, database testdb.Database, rounds int) error {
	if out, err := child.Command(t, "insert", string(database.Server), database.DSN, strconv.Itoa(rounds)).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func TestEightProcessesInsertAtOnce(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		if server == testdb.SQLite {
			database = database.With("_busy_timeout=60000")
		}
		db := gormtest.Open(t, database, gorm.Config{})
		must.OK(t, db.AutoMigrate(&Note{})) // the processes race to create the lease table
		var group errgroup.Group
		for range 8 {
			group.Go(func() error { return runInserter(t, database, 100) })
		}
		must.OK(t, group.Wait())
		must.Equal(t, count(t, db, "notes"), 8000)
		must.Equal(t, testdb.Value[int](t, gormtest.Pool(t, db), "SELECT COUNT(DISTINCT (id >> 12) & 1023) FROM notes"), 8)
	})
}

func TestShortLivedProgramThatNeverCloses(t *testing.T) {
	testdb.Long(t)
	t.Parallel()
	const runs = 2000
	database := testdb.MySQL.New(t)
	db := gormtest.Open(t, database, gorm.Config{})
	must.OK(t, db.AutoMigrate(&Note{}))
	program := child.Build(t, "../internal/testkit/gormtest/shortlived")
	for run := range runs {
		out, err := exec.Command(program, database.DSN).CombinedOutput()
		must.True(t, err == nil, "run %d: %v: %s", run, err, out)
	}
	must.Equal(t, count(t, db, "notes"), runs)
}
