package shard_test

import (
	"slices"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/shard"
)

// A job that runs at a fixed period issues one ID a tick, in the slot that Mix gives.
func TestMixIsEvenAtEveryPeriod(t *testing.T) {
	const mean = 1000
	for period := int64(1); period <= 5000; period++ {
		var counts [shard.Slots]int
		for i := range int64(mean * shard.Slots) {
			counts[shard.Mix(62_000_000_000+i*period, period%1024)]++
		}
		emptiest, fullest := slices.Min(counts[:]), slices.Max(counts[:])
		must.True(t, emptiest >= mean*0.8 && fullest <= mean*1.2, "every %d ms: slots hold from %d to %d", period, emptiest, fullest)
	}
}
