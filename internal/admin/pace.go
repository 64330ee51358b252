package admin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/gormflake/gormflake/internal/db"
)

const (
	// chunkTime is how long a chunk should take: a kill loses that much, and a replica's lag is looked at that often.
	chunkTime  = 250 * time.Millisecond
	firstChunk = 1_000
	maxChunk   = 100_000
)

// Limits are an operator's on a copy.
type Limits struct {
	// Rate is in rows a second, and 0 for no limit.
	Rate     int
	replicas []*sql.DB
	maxLag   time.Duration
}

// SetRate checks an option's value.
func (l *Limits) SetRate(rows int) error {
	if l.Rate = rows; rows < 0 {
		return fmt.Errorf("a rate of %d rows a second: it cannot be negative", rows)
	}
	return nil
}

// SetReplicas does the same.
func (l *Limits) SetReplicas(maxLag time.Duration, replicas []*sql.DB) error {
	if l.maxLag, l.replicas = maxLag, replicas; maxLag <= 0 || slices.Contains(replicas, nil) {
		return errors.New("the lag that a replica may have must be above zero, and no replica may be nil")
	}
	return nil
}

// replicaPatience is how long a copy waits for a replica before it ends, to be run again.
const replicaPatience = time.Hour

// AwaitReplicas returns once none is too far behind. Report is told of one that is.
func (l *Limits) AwaitReplicas(ctx context.Context, d db.Dialect, report func(behind string)) error {
	patience := Patience{Limit: replicaPatience, Pause: chunkTime, Report: func(behind string, _ int) { report(behind) }}
	return patience.Try(ctx, func(time.Duration) (string, error) { return l.LaggingReplica(ctx, d) })
}

// LaggingReplica describes one that is too far behind, or returns "".
func (l *Limits) LaggingReplica(ctx context.Context, d db.Dialect) (string, error) {
	for i, replica := range l.replicas {
		lag, err := Promptly(ctx, func(ctx context.Context) (time.Duration, error) { return Lag(ctx, d, replica) })
		switch {
		case errors.Is(err, ErrStopped):
			return fmt.Sprintf("replica %d, which is not replicating", i+1), nil
		case err != nil:
			return "", fmt.Errorf("replica %d: %w", i+1, err)
		case lag > l.maxLag:
			return fmt.Sprintf("replica %d, which is %v behind", i+1, lag.Round(100*time.Millisecond)), nil
		}
	}
	return "", nil
}

// A Pacer sizes the chunks of a copy, and keeps it to its rate. A nil one sets no pace.
type Pacer struct {
	chunk int
	// limiter is nil if the rate has no limit. Its burst is the rows of one chunkTime.
	limiter *rate.Limiter

	start time.Time
	rows  int64 // since the start
}

// NewPacer returns one for a rate, or for none if that is 0.
func NewPacer(rowsPerSecond int) *Pacer {
	p := &Pacer{start: time.Now()}
	if rowsPerSecond > 0 {
		p.limiter = rate.NewLimiter(rate.Limit(rowsPerSecond), max(1, int(float64(rowsPerSecond)*chunkTime.Seconds())))
		p.limiter.AllowN(p.start, p.limiter.Burst()) // the copy starts with no rows in hand
	}
	p.NewTable()
	return p
}

// Chunk returns how many rows the next one should have.
func (p *Pacer) Chunk() int { return p.chunk }

// NewTable starts small again, since the next table's rows may be far larger.
func (p *Pacer) NewTable() { p.resize(firstChunk) }

// Adapt is told how long a chunk has taken.
func (p *Pacer) Adapt(took time.Duration) {
	p.resize(int(float64(p.chunk) * min(4, float64(chunkTime)/float64(took+1))))
}

func (p *Pacer) resize(rows int) { p.chunk = max(1, min(rows, p.LargestChunk())) }

// LargestChunk returns the most rows that one may have.
func (p *Pacer) LargestChunk() int {
	if p.limiter != nil {
		return min(maxChunk, p.limiter.Burst())
	}
	return maxChunk
}

// Count notes some more rows, and waits if that is ahead of the rate. Shorter waits add up, to spare a timer for each row.
func (p *Pacer) Count(ctx context.Context, rows int) error {
	if p == nil {
		return nil
	}
	p.rows += int64(rows)
	var ahead time.Duration
	for ; p.limiter != nil && rows > 0; rows -= p.limiter.Burst() {
		ahead = p.limiter.ReserveN(time.Now(), min(rows, p.limiter.Burst())).Delay()
	}
	if ahead > 10*time.Millisecond {
		return Sleep(ctx, ahead)
	}
	return nil
}

// Headway says that Rows of about Total have been copied, at Rate a second, which leaves the time Left.
type Headway struct {
	Rows, Total int64
	Rate        float64
	Left        time.Duration
}

// Headway returns that of a copy which has come so far, in this run or an earlier one.
func (p *Pacer) Headway(rows, total int64) Headway {
	at := Headway{Rows: rows, Total: max(total, rows), Rate: float64(p.rows) / time.Since(p.start).Seconds()}
	if at.Rate > 0 {
		at.Left = time.Duration(float64(at.Total-rows) / at.Rate * float64(time.Second))
	}
	return at
}

const (
	// countEvery is how often a log's entries are counted.
	countEvery = 15 * time.Second
	// backlogTime is how long a log may go without becoming shorter than it has been.
	backlogTime = 10 * time.Minute
)

// A Backlog follows a catching up, and ends one that would never end by itself.
type Backlog struct {
	// counted is when the log had entries, and shrunk when it had the fewest.
	counted, shrunk time.Time
	entries, fewest int64
}

// NewBacklog returns that of a catching up which begins now.
func NewBacklog() Backlog { return Backlog{counted: time.Now(), fewest: math.MaxInt64} }

// Check counts the log's entries if it is time to, and fails if they have not become fewer for long.
func (b *Backlog) Check(now time.Time, count func() (int64, error)) error {
	if now.Sub(b.counted) < countEvery {
		return nil
	}
	entries, err := count()
	if err != nil {
		return err
	}
	b.counted, b.entries = now, entries
	if entries < b.fewest {
		b.shrunk, b.fewest = now, entries
	} else if now.Sub(b.shrunk) >= backlogTime {
		return fmt.Errorf("its log has %d changes, and has not shrunk in %v. Applications write faster than the copy and any replicas can follow. "+
			"Run the step again at a quieter time", entries, backlogTime)
	}
	return nil
}

// Trend returns the end of a sentence about the progress, which is "" before the first count.
func (b *Backlog) Trend() string {
	switch {
	case b.shrunk.IsZero():
		return ""
	case b.shrunk.Equal(b.counted):
		return fmt.Sprintf(", and about %d to go", b.entries)
	}
	return fmt.Sprintf(", and losing ground. The log has gone from %d changes to %d, and the step gives up in %v unless it shrinks",
		b.fewest, b.entries, (backlogTime - b.counted.Sub(b.shrunk)).Round(time.Second))
}
