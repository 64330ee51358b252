package metrics

import (
	"database/sql"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

// A reading is a metric that is read from some statistics at each scrape.
type reading[T any] struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(T) float64
}

// read returns a counter if the name says so, and otherwise a gauge.
func read[T any](name, help string, value func(T) float64, labels ...string) reading[T] {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return reading[T]{prometheus.NewDesc(namespace+"_"+name, help, labels, nil), kind, value}
}

func describe[T any](out chan<- *prometheus.Desc, readings []reading[T]) {
	for _, r := range readings {
		out <- r.desc
	}
}

func collect[T any](out chan<- prometheus.Metric, readings []reading[T], from T, labels ...string) {
	for _, r := range readings {
		out <- prometheus.MustNewConstMetric(r.desc, r.kind, r.value(from), labels...)
	}
}

var ofGenerator = []reading[snowflake.Stats]{
	read("ids_total", "Snowflakes issued.", func(s snowflake.Stats) float64 { return float64(s.Issued) }),
	read("clock_waits_total", "Calls that had to wait for the clock.", func(s snowflake.Stats) float64 { return float64(s.Waits) }),
	read("clock_steps_total", "Times that the clock went back.", func(s snowflake.Stats) float64 { return float64(s.ClockSteps) }),
	read("renewal_failures_total", "Failed renewals of the lease.", func(s snowflake.Stats) float64 { return float64(s.RenewalFailures) }),
	read("nodes_lost_total", "Times that the node was lost.", func(s snowflake.Stats) float64 { return float64(s.NodesLost) }),
	read("node", "The generator's node.", func(s snowflake.Stats) float64 { return float64(s.Node) }),
	read("in_reserve", "1 while renewal is overdue.", func(s snowflake.Stats) float64 {
		if s.InReserve {
			return 1
		}
		return 0
	}),
}

// ofLease are those that a fixed node does not have.
var ofLease = []reading[snowflake.Stats]{
	read("renewals_total", "Renewals of the lease.", func(s snowflake.Stats) float64 { return float64(s.Renewals) }),
	read("lease_remaining_seconds", "How far the store's grant reaches beyond now.", func(s snowflake.Stats) float64 { return (time.Until(s.LeaseUntil) - s.ClockCorrection).Seconds() }),
	read("clock_correction_seconds", "What is added to a host clock that the store has shown to be wrong.", func(s snowflake.Stats) float64 { return s.ClockCorrection.Seconds() }),
}

var ofCluster = []reading[*cluster]{
	read("generation", "The slot table that this process routes by.", func(c *cluster) float64 { return float64(c.generation) }),
}

var ofCommits = []reading[shard.CommitStats]{
	read("atomic_commits_total", "Transactions committed in two phases.", func(s shard.CommitStats) float64 { return float64(s.Atomic) }),
	read("resolved_branches_total", "Prepared transactions finished after their writers had left them.", func(s shard.CommitStats) float64 { return float64(s.Resolved) }),
	read("transactions_in_doubt", "Transactions that could not be finished yet, and whose rows are locked.", func(s shard.CommitStats) float64 { return float64(s.InDoubt) }),
	read("oldest_in_doubt_seconds", "The age of the oldest transaction in doubt, or 0.", func(s shard.CommitStats) float64 { return s.OldestInDoubt.Seconds() }),
}

var ofPool = []reading[sql.DBStats]{
	read("pool_open_connections", "Connections that are open.", func(s sql.DBStats) float64 { return float64(s.OpenConnections) }, databaseLabel),
	read("pool_used_connections", "Connections that are in use.", func(s sql.DBStats) float64 { return float64(s.InUse) }, databaseLabel),
	read("pool_max_connections", "The limit on connections, or 0.", func(s sql.DBStats) float64 { return float64(s.MaxOpenConnections) }, databaseLabel),
	read("pool_wait_seconds_total", "Time spent waiting for a connection.", func(s sql.DBStats) float64 { return s.WaitDuration.Seconds() }, databaseLabel),
}
