// Package idserver serves IDs over HTTP.
package idserver

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gormflake/gormflake/keygen"
	"github.com/gormflake/gormflake/metrics"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// Config is what a server needs.
type Config struct {
	Generator *snowflake.Generator
	// Segment opens a tag's counter. It is nil if segments are not served.
	Segment  func(ctx context.Context, tag string) (*keygen.Counter, error)
	Token    string // "" for none
	MaxBatch int
}

type server struct {
	Config
	counters sync.Map // tag to *keygen.Counter
}

// New returns a server with limits on headers and time.
func New(c Config) *http.Server {
	s, mux := &server{Config: c}, http.NewServeMux()
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /id": s.one, "GET /ids": s.batch, "GET /api/snowflake/get/{key}": s.leafSnowflake, "GET /api/segment/get/{key}": s.leafSegment, "GET /metrics": s.metrics().ServeHTTP,
	} {
		mux.HandleFunc(pattern, s.guard(handler))
	}
	mux.HandleFunc("GET /health", s.health)
	return &http.Server{
		Handler: mux, MaxHeaderBytes: 8 << 10,
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 15 * time.Second, IdleTimeout: time.Minute,
	}
}

func (s *server) guard(next http.HandlerFunc) http.HandlerFunc {
	want := sha256.Sum256([]byte(s.Token))
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store") // a cached answer is a repeated ID
		if s.Token != "" {
			scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			if got := sha256.Sum256([]byte(token)); !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
				w.Header().Set("WWW-Authenticate", "Bearer")
				http.Error(w, "this server needs its bearer token", http.StatusUnauthorized)
				return
			}
		}
		next(w, r)
	}
}

// failed reports an error. The cause goes to the log, since it can name the store's account and address.
func failed(w http.ResponseWriter, err error) bool {
	switch {
	case err == nil:
		return false
	case errors.Is(err, keygen.ErrUnknownTag):
		http.Error(w, "the segment table has no such key", http.StatusNotFound)
	default:
		slog.Error("no ID could be issued", "error", err)
		http.Error(w, "no ID can be issued now: see the server's log", http.StatusServiceUnavailable)
	}
	return true
}

func writeJSON[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func writeText(w http.ResponseWriter, id sqltype.ID, err error) {
	if !failed(w, err) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprint(w, id)
	}
}

func (s *server) one(w http.ResponseWriter, _ *http.Request) {
	if id, err := s.Generator.Next(); !failed(w, err) {
		writeJSON(w, struct {
			ID sqltype.ID `json:"id"`
		}{id})
	}
}

func (s *server) batch(w http.ResponseWriter, r *http.Request) {
	count, err := strconv.Atoi(r.URL.Query().Get("count"))
	if err != nil || count < 1 || count > s.MaxBatch {
		http.Error(w, fmt.Sprintf("count must be a number from 1 to %d", s.MaxBatch), http.StatusBadRequest)
		return
	}
	if ids := make([]sqltype.ID, count); !failed(w, s.Generator.Fill(ids)) {
		writeJSON(w, map[string][]sqltype.ID{"ids": ids})
	}
}

// leafSnowflake ignores its key, as Leaf does.
func (s *server) leafSnowflake(w http.ResponseWriter, _ *http.Request) {
	id, err := s.Generator.Next()
	writeText(w, id, err)
}

func (s *server) leafSegment(w http.ResponseWriter, r *http.Request) {
	tag := r.PathValue("key")
	if s.Segment == nil || len(tag) > 128 {
		http.Error(w, "no such segment: the server needs --segment-table, and a key has at most 128 bytes", http.StatusNotFound)
		return
	}
	counter, known := s.counters.Load(tag)
	if !known {
		opened, err := s.Segment(r.Context(), tag)
		if failed(w, err) {
			return
		}
		counter, _ = s.counters.LoadOrStore(tag, opened)
	}
	id, err := counter.(*keygen.Counter).Next(r.Context())
	writeText(w, id, err)
}

// health needs no token, and spends one ID to know that it can.
func (s *server) health(w http.ResponseWriter, _ *http.Request) {
	_, err := s.Generator.Next()
	if failed(w, err) {
		return
	}
	status := "ok"
	if s.Generator.Stats().InReserve {
		status = "in reserve"
	}
	writeJSON(w, map[string]string{"status": status})
}

func (s *server) metrics() http.Handler {
	collector, registry := metrics.New(), prometheus.NewRegistry()
	collector.Watch(s.Generator)
	registry.MustRegister(collector)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
