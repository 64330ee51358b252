// Quickstart creates rows with snowflake keys, reads one back, and draws how they spread over id % 128.
//
//	go run ./examples/quickstart                                  # SQLite, no set-up
//	go run ./examples/quickstart 'user:password@tcp(host)/scratch' # MySQL or MariaDB
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

const rows = 2000

// QuickstartUser needs no tag: a sqltype.ID primary key is filled.
type QuickstartUser struct {
	ID   sqltype.ID `json:"id"`
	Name string     `json:"name"`
}

func main() {
	log.SetFlags(0)
	if err := run(os.Stdout, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, args []string) error {
	var dialector gorm.Dialector
	if len(args) > 0 {
		dialector = mysql.Open(args[0])
	} else {
		dir, err := os.MkdirTemp("", "quickstart")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		dialector = sqlite.Open(filepath.Join(dir, "app.db?_sync=0"))
	}
	db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}

	if err := db.Use(gormflake.Plugin); err != nil {
		return err
	}
	defer func() { _ = gormflake.Close(db) }() // optional: it frees the node at once
	if err := db.AutoMigrate(&QuickstartUser{}); err != nil {
		return err
	}

	// One row at a time, as requests come in.
	ids := make([]sqltype.ID, rows)
	for i := range ids {
		user := QuickstartUser{Name: fmt.Sprint("user ", i+1)}
		if err := db.Create(&user).Error; err != nil {
			return err
		}
		ids[i] = user.ID
		time.Sleep(time.Millisecond / 2)
	}

	var user QuickstartUser
	if err := db.First(&user, ids[0]).Error; err != nil {
		return err
	}
	asJSON, err := json.Marshal(user)
	if err != nil {
		return err
	}
	parts := snowflake.Default().Decode(user.ID)
	fmt.Fprintf(out, "Created %d rows on %s. The first, read back:\n\n  %s\n", rows, db.Name(), asJSON)
	fmt.Fprintf(out, "  time %s, node %d, sequence %d, slot %d\n\n", parts.Time.Format("2006-01-02T15:04:05.000Z"), parts.Node, parts.Sequence, shard.Slot(user.ID))
	draw(out, ids, plainSnowflakes(ids))
	return nil
}

// plainSnowflakes returns the IDs that the same rows get when each millisecond's sequence starts at 0.
func plainSnowflakes(ids []sqltype.ID) []sqltype.ID {
	const sequenceMask = 1<<12 - 1
	plain := make([]sqltype.ID, len(ids))
	for i, id := range ids {
		plain[i] = id &^ sequenceMask
		if i > 0 && plain[i] <= plain[i-1] {
			plain[i] = plain[i-1] + 1
		}
	}
	return plain
}

// draw prints the two spreads side by side, each scaled to its own longest bar.
func draw(out io.Writer, ours, plain []sqltype.ID) {
	const slotsPerBar, width = 16, 24
	var lines [shard.Slots/slotsPerBar + 1]string
	for _, ids := range [][]sqltype.ID{ours, plain} {
		bars, used := make([]int, len(lines)-1), map[int]bool{}
		for _, id := range ids {
			bars[shard.Slot(id)/slotsPerBar]++
			used[shard.Slot(id)] = true
		}
		for i, n := range bars {
			lines[i] += fmt.Sprintf("  %4d %-*s", n, width, strings.Repeat("█", n*width/slices.Max(bars)))
		}
		lines[len(bars)] += fmt.Sprintf("  %4d %-*s", len(used), width, "of 128 slots used")
	}
	fmt.Fprintf(out, "  id %% 128  %-*s  %s\n", width+5, "gormflake", "plain snowflake")
	for i, line := range lines {
		label := fmt.Sprintf("%d-%d", i*slotsPerBar, (i+1)*slotsPerBar-1)
		if i == len(lines)-1 {
			label = ""
		}
		fmt.Fprintf(out, "%10s%s\n", label, strings.TrimRight(line, " "))
	}
}
