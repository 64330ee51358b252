package replica

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// keptWords is how many words are remembered. At the longest period that is an hour's.
const keptWords = 3600

// words are those that a process has seen in the primary's note. The note has the newest word and the one before, since a replica
// may show a word before this process has seen it in the primary.
type words struct {
	mu    sync.Mutex
	known []word // oldest first
	// body is the note as it was last seen or written, and sent is when that statement was sent.
	body string
	sent time.Time
}

// A word was written after some moment.
type word struct {
	text  string
	after time.Time
}

func newest(body string) string {
	text, _, _ := strings.Cut(body, " ")
	return text
}

// saw notes the answer to a look. It reports whether that has a word which is known to be new.
func (w *words) saw(body string, sent time.Time) (isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// After a failover the note can go back to an older word.
	if isNew = body != w.body && body != "" && !w.sent.IsZero() && w.find(newest(body)) < 0; isNew {
		w.add(newest(body), w.sent)
	}
	w.body, w.sent = body, sent
	return isNew
}

// wrote notes a word of this process's own.
func (w *words) wrote(body string, sent time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.add(newest(body), sent)
	w.body, w.sent = body, sent
}

func (w *words) add(text string, after time.Time) {
	w.known = append(w.known[max(len(w.known)+1-keptWords, 0):], word{text, after})
}

func (w *words) find(text string) int {
	for i, known := range slices.Backward(w.known) {
		if known.text == text {
			return i
		}
	}
	return -1
}

// asOf returns the moment up to which a replica with this note has every commit. It is false if the note proves nothing.
func (w *words) asOf(body string) (time.Time, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for text := range strings.FieldsSeq(body) {
		if at := w.find(text); at >= 0 {
			return w.known[at].after, true
		}
	}
	return time.Time{}, false
}
