package reshard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/gormflake/gormflake/internal/admin"
)

const (
	// chunkTime is how long a chunk should take: a kill loses that much, and a replica's lag is looked at that often.
	chunkTime  = 250 * time.Millisecond
	firstChunk = 1_000
	maxChunk   = 100_000
)

// A pacer sizes the chunks of a copy, and keeps it to its rate. A nil one sets no pace.
type pacer struct {
	chunk int
	// limiter is nil if the rate has no limit. Its burst is the rows of one chunkTime.
	limiter *rate.Limiter

	start time.Time
	rows  int64 // since the start
}

func newPacer(rowsPerSecond int) *pacer {
	p := &pacer{start: time.Now()}
	if rowsPerSecond > 0 {
		p.limiter = rate.NewLimiter(rate.Limit(rowsPerSecond), max(1, int(float64(rowsPerSecond)*chunkTime.Seconds())))
		p.limiter.AllowN(p.start, p.limiter.Burst()) // the copy starts with no rows in hand
	}
	p.newTable()
	return p
}

// newTable starts small again, since the next table's rows may be far larger.
func (p *pacer) newTable() { p.resize(firstChunk) }

func (p *pacer) adapt(took time.Duration) {
	p.resize(int(float64(p.chunk) * min(4, float64(chunkTime)/float64(took+1))))
}

func (p *pacer) resize(rows int) {
	if p.limiter != nil {
		rows = min(rows, p.limiter.Burst())
	}
	p.chunk = max(1, min(rows, maxChunk))
}

// count notes one more row, and waits if that is ahead of the rate. Shorter waits add up, to spare a timer for each row.
func (p *pacer) count(ctx context.Context) error {
	if p == nil {
		return nil
	}
	p.rows++
	if p.limiter == nil {
		return nil
	}
	if ahead := p.limiter.Reserve().Delay(); ahead > 10*time.Millisecond {
		return admin.Sleep(ctx, ahead)
	}
	return nil
}

func (p *pacer) progress(doing string, rows, total int64) Progress {
	at := Progress{Doing: doing, Rows: rows, Total: max(total, rows), Rate: float64(p.rows) / time.Since(p.start).Seconds()}
	if at.Rate > 0 {
		at.Left = time.Duration(float64(at.Total-rows) / at.Rate * float64(time.Second))
	}
	return at
}

// laggingReplica describes a replica that is too far behind, or returns "".
func (s *session) laggingReplica(ctx context.Context) (string, error) {
	for i, replica := range s.config.replicas {
		lag, err := admin.Lag(ctx, s.home.Dialect, replica)
		switch {
		case errors.Is(err, admin.ErrStopped):
			return fmt.Sprintf("replica %d, which is not replicating", i+1), nil
		case err != nil:
			return "", fmt.Errorf("replica %d: %w", i+1, err)
		case lag > s.config.maxLag:
			return fmt.Sprintf("replica %d, which is %v behind", i+1, lag.Round(100*time.Millisecond)), nil
		}
	}
	return "", nil
}

// replicaPatience is how long a copy waits for a replica before it ends, to be run again.
const replicaPatience = time.Hour

func (s *session) waitForReplicas(ctx context.Context) error {
	patience := admin.Patience{Limit: replicaPatience, Pause: chunkTime, Report: func(behind string, _ int) {
		s.config.progress(Progress{Doing: "waiting for " + behind, Waiting: true})
	}}
	return patience.Try(ctx, func(time.Duration) (string, error) { return s.laggingReplica(ctx) })
}
