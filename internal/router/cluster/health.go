package cluster

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/db"
)

const (
	// SilenceWait is how long a database may take to answer a ping.
	SilenceWait = 2 * time.Second
	// answerLasts is how long an answer makes another ping needless.
	answerLasts = 500 * time.Millisecond
)

// health is what the last ping of a database has shown.
type health struct {
	mu      sync.Mutex
	pinging chan struct{} // closed when the ping ends, and nil if there is none
	silent  bool
	down    bool // it was silent, or could not be reached
	ended   time.Time
}

// IsSilent pings a database, and reports whether no answer has come. An error is an answer. Callers share their pings.
func (d *Database) IsSilent() bool {
	if done := d.ping(); done != nil {
		<-done
	}
	d.health.mu.Lock()
	defer d.health.mu.Unlock()
	return d.health.silent
}

// answers pings a database, and reports whether it is there.
func (d *Database) answers() bool {
	d.IsSilent()
	d.health.mu.Lock()
	defer d.health.mu.Unlock()
	return !d.health.down
}

// WasSilent reports whether a ping has lately had no answer, and in that case starts the next.
func (d *Database) WasSilent() bool {
	h := &d.health
	h.mu.Lock()
	silent := h.silent && time.Since(h.ended) < SilenceWait+answerLasts
	h.mu.Unlock()
	if silent {
		d.ping()
	}
	return silent
}

func (d *Database) ping() (done <-chan struct{}) {
	h := &d.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pinging != nil || !h.down && time.Since(h.ended) < answerLasts {
		return h.pinging
	}
	h.pinging = make(chan struct{})
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), SilenceWait)
		defer cancel()
		_, err := abandon.Call(ctx, func() (sql.Result, error) { // some drivers connect whatever the context says
			conn, err := db.Spare(ctx, d.Pool)
			if err != nil {
				return nil, err
			}
			defer conn.Close()
			return conn.ExecContext(ctx, db.Background+"SELECT 1") // a proxy may answer the protocol's own ping itself
		})
		h.mu.Lock()
		defer h.mu.Unlock()
		close(h.pinging)
		h.pinging, h.silent, h.ended = nil, err != nil && ctx.Err() != nil, time.Now()
		h.down = h.silent || db.IsUnreachable(err)
	}()
	return h.pinging
}
