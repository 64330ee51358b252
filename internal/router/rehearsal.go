package router

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"sync"

	"github.com/gormflake/gormflake/internal/caller"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

const (
	// maxRehearsed bounds the memory and the log of a program that builds ever new statements.
	maxRehearsed = 10_000
	// maxShape is how many bytes of a statement are logged.
	maxShape = 2_000

	wouldRefuse = "gormflake: several databases would refuse this statement"
)

// A rehearsal remembers what it has logged.
type rehearsal struct {
	mu     sync.Mutex
	logged map[[3]string]bool // by message, caller and shape
}

// beginRehearsal makes the router run what several databases would refuse, and log it. It does nothing once there are several shards.
func (r *Router) beginRehearsal() error {
	switch s := r.Snapshot(); {
	case len(s.Shards) > 1 || s.Generation() > 1:
	case s.Shards[0] != s.Home:
		return errors.New("gormflake: WithRehearsal needs every table in one database: use WithDatabases, or give WithShards the home database's pool")
	default:
		r.rehearsal = &rehearsal{logged: map[[3]string]bool{}}
	}
	return nil
}

// Rehearses reports whether there is a rehearsal. It ends with the first move.
func (r *Router) Rehearses() bool {
	return r.rehearsal != nil && r.Snapshot().IsOneDatabase()
}

// RehearsalAllows reports whether an error is a refusal that a rehearsal lets pass, and then logs it and notes it in the home.
func (r *Router) RehearsalAllows(ctx context.Context, err error, text string) bool {
	if !r.Rehearses() || !errors.Is(err, plan.ErrNoShardKey) && !errors.Is(err, plan.ErrCannotMerge) && !errors.Is(err, plan.ErrWrongShard) {
		return false
	}
	r.logRefusal(ctx, text, err)
	return true
}

func (r *Router) logRefusal(ctx context.Context, text string, err error) {
	if from, shape, isNew := r.logRehearsed(ctx, wouldRefuse, text, err.Error()); isNew {
		r.reporter.Refused(ctx, from, shape) // without the reason, which may name IDs
	}
}

// RehearsalLogs logs a statement that does not have to be mended before a move, because the move's plan decides on it.
func (r *Router) RehearsalLogs(ctx context.Context, text, reason string) {
	if r.Rehearses() {
		r.logRehearsed(ctx, wouldRefuse, text, reason)
	}
}

// logRehearsed logs a statement once for each message and each place that sends it.
func (r *Router) logRehearsed(ctx context.Context, message, text, reason string) (from, shape string, isNew bool) {
	from, shape = caller.Place(), shapeOf(r.plans.Dialect, text)
	n := r.rehearsal.add(message, from, shape)
	switch {
	case n > maxRehearsed:
		slog.WarnContext(ctx, "gormflake: the rehearsal has reached its limit, and logs no more statements", "limit", maxRehearsed)
	case n > 0:
		slog.WarnContext(ctx, message, "caller", from, "statement", shape, "reason", reason)
	}
	return from, shape, n > 0
}

// logOldIDs logs a routed call that would go to every database because it has an old ID.
func (r *Router) logOldIDs(ctx context.Context, call *Call, text string) {
	if !call.Keyed || call.Slots != placement.EverySlot || call.Session.Pinned != nil {
		return
	}
	if t, _ := call.Plan.Keys.OldIDs(call.Bound.Values); t != nil {
		r.logRehearsed(ctx, "gormflake: this statement would ask every database", text,
			"it finds rows of "+t.Name+" by an old "+t.ID.Name+", which does not say where they are: add "+t.Key.Name+" to its conditions")
	}
}

// add returns how many statements there are with this one, or 0 if it is not new or the limit was passed before.
func (h *rehearsal) add(message, caller, shape string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := [3]string{message, caller, shape}
	if h.logged[key] || len(h.logged) > maxRehearsed {
		return 0
	}
	h.logged[key] = true
	return len(h.logged)
}

// rehearse routes a call, and sends it to the one database as it is if the rehearsal allows that.
func (r *Router) rehearse(ctx context.Context, unrouted Call) (Call, error) {
	call := unrouted
	call.rehearsed = true
	err := call.route(ctx)
	if err == nil {
		r.RehearsalAllows(ctx, call.refusalIfSpread(ctx), unrouted.Text)
		r.logOldIDs(ctx, &call, unrouted.Text)
		return call, nil
	}
	call = unrouted
	call.routeHome()
	if call.Plan.HasOwnWrites() {
		// It must not pass unrouted, but may run where all that it lacks is the scope.
		if routeEverywhere(ctx, &call) != nil || !r.RehearsalAllows(ctx, err, unrouted.Text) {
			return call, err
		}
		return call, nil
	}
	if d, defines := call.Plan.Step.(plan.Definition); defines {
		switch {
		case call.Plan.Refusal != nil && d.Verb != "create":
			return call, err // it may rename what the record names
		case call.Plan.Refusal == nil && call.Session.Foreign == nil:
			// It only lacks the scope, with which the record follows the change.
			if err := routeEverywhere(ctx, &call); err != nil {
				return call, err
			}
		}
	}
	if r.RehearsalAllows(ctx, err, unrouted.Text) {
		return call, nil
	}
	return call, err
}

func routeEverywhere(ctx context.Context, call *Call) error {
	everywhere := *call.Session
	everywhere.All, call.Session = true, &everywhere
	return call.route(ctx)
}

var (
	valueList = regexp.MustCompile(`\?(?:, ?\?)+`)
	rowList   = regexp.MustCompile(`\(\?\)(?:, ?\(\?\))+`)
)

// shapeOf returns a statement without its comments and its values, which may be secret, and with one ? for a list of them.
func shapeOf(d db.Dialect, text string) string {
	var shape strings.Builder
	end := 0
	for _, t := range sqlparse.Tokens(d, text) {
		if t.Start > end && end > 0 {
			shape.WriteByte(' ')
		}
		end = t.End
		if t.Kind == sqlparse.StringToken || t.Kind == sqlparse.NumberToken || t.Kind == sqlparse.MarkToken {
			shape.WriteByte('?')
		} else {
			shape.WriteString(text[t.Start:t.End])
		}
	}
	short := rowList.ReplaceAllString(valueList.ReplaceAllString(shape.String(), "?"), "(?)")
	return strings.Clone(short[:min(len(short), maxShape)])
}
