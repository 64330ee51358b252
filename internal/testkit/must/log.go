package must

import (
	"log"
	"log/slog"
	"strings"
	"sync"
	"testing"
)

// A Log holds what a logger has written. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// CaptureLog replaces slog's default logger until the test ends, so it is not for parallel tests.
func CaptureLog(t testing.TB) *Log {
	l, before, output, flags := new(Log), slog.Default(), log.Writer(), log.Flags()
	slog.SetDefault(slog.New(slog.NewTextHandler(l, nil)))
	t.Cleanup(func() {
		slog.SetDefault(before)
		log.SetOutput(output) // SetDefault has redirected it
		log.SetFlags(flags)
	})
	return l
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
