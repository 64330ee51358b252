// Bench measures gormflake against its alternatives. Each comparison runs its contenders in turn, several
// times over, and prints their median times and median ratios to the first. Run it with scripts/bench.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

func main() {
	only := flag.String("only", "", "run the groups that match this expression")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.IntVar(&copyRows, "rows", 1_000_000, "how many rows the groups copy, online and parent have")
	chosen := flag.String("servers", "", "where the groups from online on run, as mysql,mariadb,postgres; all that they support by default")
	flag.StringVar(&stallTables, "tables", "4,48,100", "how many tables the moves of the group stall have")
	flag.BoolVar(&stallMerges, "merge", false, "have the group stall merge two shards, instead of splitting one")
	flag.IntVar(&stallRounds, "moves", 5, "how many moves of each size the group stall makes")
	flag.Parse()
	onlineServers = cmp.Or(*chosen, "mysql,mariadb")
	if *chosen != "" {
		servers = strings.Split(strings.ToUpper(*chosen), ",")
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(get(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	slog.SetLogLoggerLevel(slog.LevelError) // the throwaway servers are not durable, and the stores say so
	for _, group := range []struct {
		name string
		run  func()
	}{{"next", benchNext}, {"burst", benchBurst}, {"saturated", benchSaturated}, {"json", benchJSON}, {"create", benchCreate}, {"routed", benchRouted},
		{"shards", benchShards}, {"four", benchFourShards}, {"merges", benchMerges}, {"streams", benchStreams},
		{"shardsql", benchShardSQL}, {"replicas", benchReplicas}, {"commits", benchCommits}, {"constraints", benchConstraints}, {"many", benchMany},
		{"sources", benchSources}, {"serve", benchServe}, {"inserts", benchInserts}, {"plan", benchPlan}, {"widen", benchWiden},
		{"online", benchOnline}, {"parent", benchParent},
		{"copy", benchCopy}, {"capture", benchCapture}, {"stall", benchStall}, {"large", benchLarge}} {
		if get(regexp.MatchString(*only, group.name)) {
			group.run()
		}
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func get[T any](value T, err error) T {
	check(err)
	return value
}

// A contender's run returns the nanoseconds that one unit of its work took.
type contender struct {
	name string
	run  func() float64
}

// per times work that does n units.
func per(n int, work func()) float64 {
	start := time.Now()
	work()
	return float64(time.Since(start)) / float64(n)
}

// repeat is a contender that calls a function n times.
func repeat(name string, n int, call func()) contender {
	return contender{name, func() float64 {
		return per(n, func() {
			for range n {
				call()
			}
		})
	}}
}

func compare(title string, rounds int, contenders ...contender) {
	times := make([][]float64, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			times[i] = append(times[i], contenders[i].run())
		}
	}
	fmt.Printf("\n%s (median of %d)\n", title, rounds)
	for i, c := range contenders {
		// Ratios are taken within a round, so that a machine whose speed drifts treats all alike.
		ratios := make([]float64, rounds)
		for round := range ratios {
			ratios[round] = times[i][round] / times[0][round]
		}
		fmt.Printf("  %-34s %14.1f ns %10.3fx the time %10.2fx the rate\n", c.name, median(times[i]), median(ratios), 1/median(ratios))
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
