package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	bwmarrin "github.com/bwmarrin/snowflake"
	"github.com/redis/go-redis/v9"
	"github.com/sony/sonyflake"

	"github.com/gormflake/gormflake/keygen"
	"github.com/gormflake/gormflake/keygen/rediscounter"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
	"github.com/gormflake/gormflake/sqltype"
)

var ctx = context.Background()

func newBwmarrin(nodeBits, sequenceBits uint8) *bwmarrin.Node {
	bwmarrin.NodeBits, bwmarrin.StepBits = nodeBits, sequenceBits
	return get(bwmarrin.NewNode(1))
}

// leased runs work on a new generator, which has no lead left over from an earlier round.
func leased(work func(*snowflake.Generator) float64) float64 {
	dir := get(os.MkdirTemp("", "bench"))
	defer os.RemoveAll(dir)
	db := get(sql.Open("sqlite3", filepath.Join(dir, "leases.db")))
	defer db.Close()
	g := get(snowflake.Lease(ctx, get(sqlstore.New(db))))
	defer g.Close()
	return work(g)
}

func together(goroutines int, c contender) contender {
	return contender{c.name, func() float64 {
		var group sync.WaitGroup
		times := make([]float64, goroutines)
		for i := range times {
			group.Go(func() { times[i] = c.run() })
		}
		group.Wait()
		return slices.Max(times) / float64(goroutines)
	}}
}

func benchNext() {
	layout := snowflake.Default()
	layout.NodeBits, layout.SequenceBits = 2, 20
	theirs, ours := newBwmarrin(2, 20), get(snowflake.New(1, snowflake.WithLayout(layout)))
	for _, goroutines := range []int{1, 2} {
		compare(fmt.Sprintf("Next, 41/2/20, %d goroutines", goroutines), 11,
			together(goroutines, repeat("bwmarrin", 500_000, func() { theirs.Generate() })),
			together(goroutines, repeat("gormflake", 500_000, func() { get(ours.Next()) })))
	}
	fmt.Println("  allocations:", testing.AllocsPerRun(100_000, func() { get(ours.Next()) }))

	g, slot := get(snowflake.New(1)), 0
	compare("NextIn, default layout, sustained", 3,
		repeat("one slot", 5000, func() { get(g.NextIn(5)) }),
		repeat("mixed slots", 5000, func() { slot = (slot*61 + 7) % 128; get(g.NextIn(slot)) }))
}

func benchBurst() {
	const burst = 1_000_000
	theirs := newBwmarrin(10, 12)
	sony := get(sonyflake.New(sonyflake.Settings{MachineID: func() (uint16, error) { return 1, nil }}))
	fill := func(size int) contender {
		ids := make([]sqltype.ID, size)
		return contender{fmt.Sprint("gormflake Fill, ", size, " at a time"), func() float64 {
			return leased(func(g *snowflake.Generator) float64 {
				return repeat("", burst/size, func() { check(g.Fill(ids)) }).run() / float64(size)
			})
		}}
	}
	compare("A burst of 1,000,000 IDs, leased", 5,
		repeat("bwmarrin", burst, func() { theirs.Generate() }),
		repeat("sonyflake, 3,000 only", 3000, func() { get(sony.NextID()) }),
		contender{"gormflake Next", func() float64 {
			return leased(func(g *snowflake.Generator) float64 { return repeat("", burst, func() { get(g.Next()) }).run() })
		}},
		fill(1000), fill(10_000))
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func benchSaturated() {
	fmt.Println("\nSaturated for 10 s, leased")
	saturate := func(name string, next func(), lead func() time.Duration) float64 {
		start, cpu, n := time.Now(), cpuTime(), 0
		for ; time.Since(start) < 10*time.Second; n += 4096 {
			for range 4096 {
				next()
			}
		}
		used := (cpuTime() - cpu).Seconds()
		// The second that a burst borrows is not counted as speed.
		fmt.Printf("  %-10s %5.1f%% of 4,096 a ms, %5.2f s of CPU\n", name, 100*float64(n)/4096/float64((time.Since(start)+lead()).Milliseconds()), used)
		return used
	}
	node := newBwmarrin(10, 12)
	theirs := saturate("bwmarrin", func() { node.Generate() }, func() time.Duration { return 0 })
	ours := leased(func(g *snowflake.Generator) float64 {
		return saturate("gormflake", func() { get(g.Next()) }, func() time.Duration { return g.Stats().Lead })
	})
	fmt.Printf("  %.2fx the CPU\n", ours/theirs)
}

func roundTrip[T any](name string, id T) contender {
	return repeat(name, 100_000, func() { check(json.Unmarshal(get(json.Marshal(id)), &id)) })
}

func benchJSON() {
	compare("ID to JSON and back", 15, roundTrip("bwmarrin", bwmarrin.ID(262158663861780516)), roundTrip("gormflake", sqltype.ID(262158663861780516)))
}

func benchSources() {
	db, _, drop := scratch()
	defer drop()
	number := func(name string, c *keygen.Counter) contender {
		return repeat(name, 200_000, func() { get(c.Next(ctx)) })
	}
	text := func(name string, next keygen.TextSource) contender {
		return repeat(name, 200_000, func() { get(next(ctx)) })
	}
	g, client := get(snowflake.New(1)), redis.NewClient(&redis.Options{Addr: os.Getenv("GORMFLAKE_TEST_REDIS")})
	defer client.Close()
	compare("The key strategies, sustained", 5,
		repeat("snowflake", 200_000, func() { get(g.Next()) }),
		number("segments", get(keygen.Segments(ctx, db, "bench"))),
		number("tickets", get(keygen.Tickets(ctx, "bench", 1, keygen.TicketServer{DB: db, Offset: 1}))),
		number("Redis counter", get(rediscounter.New(ctx, "bench", 1, rediscounter.Server{Client: client, Offset: 1}))),
		text("uuid", keygen.UUIDv7), text("uuid4", keygen.UUIDv4), text("objectid", keygen.ObjectID))
}
