// Package metrics is a Prometheus collector for a generator's lease and for the router.
//
//	collector := metrics.New()
//	err := db.Use(gormflake.New(gormflake.WithShards(shards...), gormflake.WithTracer(collector)))
//	generator, err := gormflake.Generator(db)
//	collector.Watch(generator)
//	prometheus.MustRegister(collector)
//
// The names start with gormflake_. docs/operating.md lists them, with the alerts that are worth having. If a process has several
// routers, use one collector for each, and tell them apart with prometheus.WrapRegistererWith.
package metrics

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

// A Collector is a prometheus.Collector, and a shard.Tracer for one router. It reports only what it has been given to watch.
type Collector struct {
	generator atomic.Pointer[snowflake.Generator]
	cluster   atomic.Pointer[cluster]
	commits   atomic.Pointer[func() shard.CommitStats]

	statements, errors                 *prometheus.CounterVec
	replicaReads, replicaErrors        *prometheus.CounterVec
	durations                          *prometheus.HistogramVec
	fanOuts, merges, refusals, resends prometheus.Counter
}

type cluster struct {
	generation int
	pools      map[string]*sql.DB
}

const (
	namespace     = "gormflake"
	databaseLabel = "database"
)

// New returns a collector that watches nothing yet.
func New() *Collector {
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}
	}
	byDatabase, byReplica := []string{databaseLabel}, []string{databaseLabel, "replica"}
	return &Collector{
		statements:    prometheus.NewCounterVec(counter("statements_total", "Statements that a database's primary was sent."), byDatabase),
		errors:        prometheus.NewCounterVec(counter("statement_errors_total", "Statements that have failed in a primary, apart from constraint violations and cancellations."), byDatabase),
		replicaReads:  prometheus.NewCounterVec(counter("replica_reads_total", "Queries that a replica was sent."), byReplica),
		replicaErrors: prometheus.NewCounterVec(counter("replica_errors_total", "Queries that have failed in a replica, apart from cancellations."), byReplica),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: namespace, Name: "statement_duration_seconds", Help: "How long statements took in a primary.", Buckets: prometheus.ExponentialBuckets(0.0005, 4, 8),
		}, byDatabase),
		fanOuts:  prometheus.NewCounter(counter("fan_outs_total", "Statements that went to more than one database.")),
		merges:   prometheus.NewCounter(counter("merges_total", "Queries whose answers were merged.")),
		refusals: prometheus.NewCounter(counter("refusals_total", "Statements that the router refused.")),
		resends:  prometheus.NewCounter(counter("resends_total", "Times that a statement was routed again, as after a move.")),
	}
}

// Watch adds a generator's statistics, in place of any other's.
func (c *Collector) Watch(g *snowflake.Generator) { c.generator.Store(g) }

// TraceStart implements shard.Tracer.
func (*Collector) TraceStart(ctx context.Context) context.Context { return ctx }

// TraceEnd implements shard.Tracer.
func (c *Collector) TraceEnd(_ context.Context, t shard.Trace) {
	for _, v := range t.Visits {
		if v.Replica > 0 {
			c.countReplica(v)
			continue
		}
		c.statements.WithLabelValues(v.Database).Inc()
		c.durations.WithLabelValues(v.Database).Observe(v.Duration.Seconds())
		if v.Err != nil && !db.IsViolation(v.Err) && !errors.Is(v.Err, context.Canceled) {
			c.errors.WithLabelValues(v.Database).Inc()
		}
	}
	if slices.ContainsFunc(t.Visits, func(v shard.Visit) bool { return v.Database != t.Visits[0].Database }) {
		c.fanOuts.Inc()
	}
	if t.Merged {
		c.merges.Inc()
	}
	if t.Refused {
		c.refusals.Inc()
	}
	c.resends.Add(float64(t.Resent))
}

// countReplica keeps a replica's failures, which the application does not see, out of the primary's.
func (c *Collector) countReplica(v shard.Visit) {
	replica := strconv.Itoa(v.Replica)
	c.replicaReads.WithLabelValues(v.Database, replica).Inc()
	if failures := c.replicaErrors.WithLabelValues(v.Database, replica); v.Err != nil && !errors.Is(v.Err, context.Canceled) {
		failures.Inc()
	}
}

// TraceCluster implements shard.ClusterTracer.
func (c *Collector) TraceCluster(generation int, pools map[string]*sql.DB) {
	for name := range pools { // a rate misses the first error of a counter that did not exist
		c.statements.WithLabelValues(name)
		c.errors.WithLabelValues(name)
	}
	c.cluster.Store(&cluster{generation, pools})
}

// TraceCommits implements shard.CommitTracer.
func (c *Collector) TraceCommits(stats func() shard.CommitStats) { c.commits.Store(&stats) }

func (c *Collector) ofStatements() []prometheus.Collector {
	return []prometheus.Collector{c.statements, c.errors, c.replicaReads, c.replicaErrors, c.durations, c.fanOuts, c.merges, c.refusals, c.resends}
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, one := range c.ofStatements() {
		one.Describe(out)
	}
	describe(out, ofGenerator)
	describe(out, ofLease)
	describe(out, ofCluster)
	describe(out, ofCommits)
	describe(out, ofPool)
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	if g := c.generator.Load(); g != nil {
		stats := g.Stats()
		collect(out, ofGenerator, stats)
		if stats.Store != "" {
			collect(out, ofLease, stats)
		}
	}
	if stats := c.commits.Load(); stats != nil {
		collect(out, ofCommits, (*stats)())
	}
	cluster := c.cluster.Load()
	if cluster == nil {
		return
	}
	for _, one := range c.ofStatements() {
		one.Collect(out)
	}
	collect(out, ofCluster, cluster)
	for name, pool := range cluster.pools {
		collect(out, ofPool, pool.Stats(), name)
	}
}
