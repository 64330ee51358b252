package snowflake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Holder is a process that has leased a node and not handed it back.
type Holder struct {
	Node    int64     `json:"node"`
	Host    string    `json:"host"`
	Process int       `json:"process"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
	// Lapsed is true once Until has passed by the store's clock. Anybody may then take the node.
	Lapsed bool `json:"lapsed"`
}

// Holders lists who holds which node, in the order of the nodes.
func Holders(ctx context.Context, s Store) ([]Holder, error) {
	now, err := s.Now(ctx)
	if err != nil {
		return nil, err
	}
	records, err := s.List(ctx)
	if err != nil {
		return nil, err
	}
	holders := []Holder{}
	for _, r := range records {
		if r.Node == headerNode || r.Holder == "" {
			continue
		}
		l, err := clockOf(r.Layout)
		if err = cmp.Or(r.checkFormat(), err); err != nil {
			return nil, err
		}
		until := l.timeOf(r.Until)
		holders = append(holders, Holder{r.Node, r.Host, r.Process, r.Since, until, now.After(until.Add(l.Tick))})
	}
	slices.SortFunc(holders, func(a, b Holder) int { return cmp.Compare(a.Node, b.Node) })
	return holders, nil
}

// clockOf reads the tick and the epoch from a Layout's String.
func clockOf(text string) (l Layout, err error) {
	_, rest, _ := strings.Cut(text, ",tick=")
	tick, epoch, _ := strings.Cut(rest, ",epoch=")
	l.Tick, err = time.ParseDuration(tick)
	if err == nil {
		l.Epoch, err = time.Parse(time.RFC3339Nano, epoch)
	}
	if err != nil || l.Tick <= 0 {
		return l, fmt.Errorf("snowflake: a lease record has the layout %q, which cannot be read", text)
	}
	return l, nil
}
