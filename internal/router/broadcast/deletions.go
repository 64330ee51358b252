package broadcast

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/rowcopy"
)

// A row that only a copy has may be one that the home has lost. So the home lists the rows that its latest writes have deleted, and a
// copy that is behind loses only those. Each word of the entry is the count of a write, a colon, and the hash of a row's key.

// maxDeletions is how many rows the entry lists. That fits MySQL's TEXT.
const maxDeletions = 1500

func deletionsEntry(table string) string { return "deleted:" + strings.ToLower(table) }

func hashOf(key string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(key))) }

// noteDeletions adds the rows that a write has deleted at home.
func noteDeletions(ctx context.Context, home cluster.Access, w *copiedWrite) error {
	var added []string
	left := w.table.Keys(w.after)
	for key := range w.table.Keys(w.before) {
		if !left[key] && len(added) < maxDeletions {
			added = append(added, fmt.Sprint(w.count+1, ":", hashOf(key)))
		}
	}
	if added == nil {
		return nil
	}
	body, err := home.ReadEntry(ctx, deletionsEntry(w.name), true)
	if err != nil {
		return err
	}
	words := append(strings.Fields(body), added...)
	return home.WriteEntry(ctx, deletionsEntry(w.name), strings.Join(words[max(0, len(words)-maxDeletions):], " "))
}

// missedDeletions deletes the rows that the home has deleted since a copy's count of writes, and leaves others to another rule.
func missedDeletions(ctx context.Context, home cluster.Access, table string, since int64, others rowcopy.Extras) (rowcopy.Extras, error) {
	body, err := home.ReadEntry(ctx, deletionsEntry(table), true)
	missed := map[string]bool{}
	for word := range strings.FieldsSeq(body) {
		number, hash, _ := strings.Cut(word, ":")
		if count, _ := strconv.ParseInt(number, 10, 64); count > since {
			missed[hash] = true
		}
	}
	return func(key string) rowcopy.Action {
		if missed[hashOf(key)] {
			return rowcopy.Delete
		}
		return others(key)
	}, err
}
