//go:build unix

package shardtest

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func TestMain(m *testing.M) { child.Main(m, map[string]child.Program{"writer": keepWriting}) }

// strayToken is above the floor, and its user is in the other shard.
const strayToken = int64(base)

// keepWriting is a process that knows of no tag. It writes until its input ends, and then looks for the stray. Its arguments are its
// number, the server, and the addresses of two shards.
func keepWriting(args []string) (err error) {
	number, _ := strconv.Atoi(args[0])
	server, pools := testdb.Server(args[1]), make([]*sql.DB, 2)
	for i := range pools {
		if pools[i], err = sql.Open(server.Driver(), args[2+i]); err != nil {
			return err
		}
	}
	home := pools[0]
	if number%2 == 1 {
		if home, err = shardsql.Open(context.Background(), home, shardsql.WithShards(pools...)); err != nil {
			return err
		}
	}
	db, err := gorm.Open(gormtest.Dialector(server, home), &gorm.Config{Logger: logger.Discard})
	if err == nil && number%2 == 0 {
		err = db.Use(gormflake.New(gormflake.WithShards(pools...)))
	}
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	var writers errgroup.Group
	for w, insert := range []string{"INSERT INTO labels (id) VALUES (%d)", "INSERT INTO logins (id, email) VALUES (%d, 'm%[1]d')"} {
		writers.Go(func() error {
			random := rand.New(rand.NewPCG(uint64(number), uint64(w)))
			for id := int64(base) + int64(number)<<20; ctx.Err() == nil; id++ {
				err := db.Transaction(func(tx *gorm.DB) error {
					err := tx.Exec(fmt.Sprintf(insert, id)).Error
					if random.IntN(10) == 0 {
						time.Sleep(300 * time.Millisecond)
					}
					return err
				})
				// A pause can also cost a commit its connection.
				if err != nil && !strings.Contains(err.Error(), "rolled back everywhere") && !errors.Is(err, gormflake.ErrOutcomeUnknown) {
					return err
				}
				time.Sleep(30 * time.Millisecond)
			}
			return nil
		})
	}
	fmt.Println("writing")
	_, _ = io.Copy(io.Discard, os.Stdin)
	var found int
	err = db.Raw("SELECT COUNT(*) FROM tokens WHERE id = ?", strayToken).Scan(&found).Error
	if stop(); err == nil && found != 1 {
		err = errors.New("the row under the raised floor was missed")
	}
	return errors.Join(err, writers.Wait())
}

func TestNoRowIsLateWhileTagsAreAddedAndFloorsRaised(t *testing.T) {
	testdb.Long(t)
	atOnce(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		c := databases(t, server, setup{homeIsShard0: true})
		testdb.Exec(t, c.direct[0], createLabels)
		for _, pool := range c.direct[:2] {
			testdb.Exec(t, pool, "CREATE TABLE logins (id BIGINT NOT NULL PRIMARY KEY, email VARCHAR(50))")
		}
		admin := c.process(0)
		must.OK(t, admin.db.AutoMigrate(&Token{}))
		c.declare(shardsql.Table{Name: "logins", Key: "id"})
		var writers []*exec.Cmd
		var inputs []io.Closer
		for n := range 2 {
			writer := child.Command(t, "writer", strconv.Itoa(n), string(server), c.shards[0].DSN, c.shards[1].DSN)
			writer.Stderr = t.Output()
			input, output := must.Get(writer.StdinPipe())(t), must.Get(writer.StdoutPipe())(t)
			must.OK(t, writer.Start())
			must.Get(bufio.NewReader(output).ReadString('\n'))(t)
			writers, inputs = append(writers, writer), append(inputs, input)
		}
		// during runs a change while one writer is stopped for longer than the change's own wait, and while a transaction that has
		// written by the old record stays open for that long.
		during := func(stopped int, insert string, change func()) {
			tx := admin.db.Begin()
			must.OK(t, tx.Exec(insert).Error)
			must.OK(t, writers[stopped].Process.Signal(syscall.SIGSTOP))
			ended := make(chan error, 1)
			time.AfterFunc(4*time.Second, func() { ended <- errors.Join(writers[stopped].Process.Signal(syscall.SIGCONT), tx.Commit().Error) })
			change()
			must.OK(t, <-ended)
		}

		for _, pool := range c.direct[:2] {
			testdb.Exec(t, pool, "CREATE UNIQUE INDEX logins_email ON logins (email)")
		}
		during(1, "INSERT INTO logins (id, email) VALUES (1, 'held')", func() {
			c.declare(shardsql.Table{Name: "logins", Key: "id", Unique: []string{"email"}})
			must.OK(t, gormflake.Repair(admin.db))
		})
		testdb.Exec(t, c.direct[1], createLabels) // after the repair, which would mend the copies
		during(0, "INSERT INTO labels (id) VALUES (1)", func() { c.declare(shardsql.Table{Name: "labels", Broadcast: true}) })
		testdb.Exec(t, c.direct[1], fmt.Sprintf("INSERT INTO tokens VALUES (%d, 1, 0)", strayToken))
		must.OK(t, gormflake.Check(admin.db, &Token{}))
		for _, input := range inputs {
			must.OK(t, input.Close())
		}
		for _, writer := range writers {
			must.OK(t, writer.Wait())
		}

		must.Equal(t, c.labelsIn(1), c.labelsIn(0))
		body := testdb.Value[string](t, c.direct[1], "SELECT body FROM "+placement.TableName+" WHERE name LIKE 'unique:%'")
		index := must.Get(placement.Decode[placement.Unique](body))(t)
		claimed := map[string]bool{}
		for _, email := range testdb.Column[string](t, c.direct[0], "SELECT email FROM "+index.Claims) {
			claimed[email] = true
		}
		for _, pool := range c.direct[:2] {
			for _, email := range testdb.Column[string](t, pool, "SELECT email FROM logins") {
				must.True(t, claimed[email], "%s has no claim", email)
			}
		}
		must.True(t, index.Ready && len(claimed) > 20 && len(c.labelsIn(0)) > 20, "%d claims, %d labels, and the index is %+v", len(claimed), len(c.labelsIn(0)), index)
	})
}
