package replica

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// silenceWait is how long a replica may take over a probe before the reads that wait for it go elsewhere.
const silenceWait = time.Second

// A Server is one replica, as one watch knows it.
type Server struct {
	*cluster.Database
	state atomic.Pointer[state] // nil while it may not be read
}

type state struct {
	// asOf is the moment up to which it has every commit.
	asOf time.Time
	// answering ends when it is found to be silent or down.
	answering context.Context
}

// within returns the server's state if it lags by less than a bound, or else nil. It goes by both clocks, since the monotonic one can
// stop while a machine is suspended.
func (s *Server) within(maxLag time.Duration) *state {
	known, now := s.state.Load(), time.Now()
	if known == nil || max(now.Sub(known.asOf), now.Round(0).Sub(known.asOf.Round(0))) >= maxLag || known.answering.Err() != nil {
		return nil
	}
	return known
}

// Lost keeps reads from the server until its next probe.
func (s *Server) Lost() { s.state.Store(nil) }

var errBehind = errors.New("it shows none of the primary's recent writes: it lags, has stopped, or copies another database")

// follow probes the server until the context ends.
func (s *Server) follow(ctx context.Context, w *watch) {
	var failing trouble
	for s.followWhileItAnswers(ctx, w, &failing); sleep(ctx, w.period); {
		s.followWhileItAnswers(ctx, w, &failing)
	}
}

func (s *Server) followWhileItAnswers(ctx context.Context, w *watch, failing *trouble) {
	answering, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer s.Lost()
	var last string
	for checked, pause := false, time.Millisecond; ; pause = min(2*pause, w.period) {
		silence := time.AfterFunc(silenceWait, giveUp)
		body, err := s.probe(ctx, w.note, !checked)
		silence.Stop()
		checked = err == nil // it may be restarted with other settings
		asOf, known := w.words.asOf(body)
		if known && err == nil {
			s.state.Store(&state{asOf, answering})
			w.started()
		} else {
			s.Lost()
		}
		if err == nil && (!known || body == last) || db.IsMissingTable(err) {
			err = errBehind
		}
		last = body
		if failing.isNews(err) {
			slog.WarnContext(ctx, "gormflake: a replica does not keep up with its primary", "database", s.Name, "replica", s.Replica, "error", err)
		}
		if answering.Err() != nil || db.IsUnreachable(err) || !sleep(ctx, pause) {
			return
		}
	}
}

// probe returns the body of a note as the server has it.
func (s *Server) probe(ctx context.Context, note string, checks bool) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	return abandon.Call(ctx, func() (body string, err error) { // some drivers connect whatever the context says
		conn, err := db.Spare(ctx, s.Pool)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		if checks {
			if err := s.Dialect.CheckReplica(ctx, conn); err != nil {
				return "", err
			}
		}
		err = db.EachValue(ctx, conn, func(found string) { body = found }, db.Background+"SELECT body FROM "+cluster.NotesTable+" WHERE name = '"+note+"'")
		return body, err
	})
}
