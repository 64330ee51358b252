package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

// A shard keeps a list of its latest beats, and the home database a copy of that list. The two belong together for as long as the
// newest beat of one list is in the other. A dump stops getting beats, so it soon belongs to nothing. docs/internals.md has the limits.
//
// Two cases need gormflake accept though little is lost: a failover that loses the first beats after a rest of over 30 s, and dumps of a
// running cluster that were begun over 30 s apart. A dump from before the first beat passes until the original has had beats for 30 s.

const (
	// beatsKept is how long a beat stays on the list, and so how much a failover may lose.
	beatsKept = 30 * time.Second
	// beatGap is the least time between two beats, however many processes start.
	beatGap = 5 * time.Second
	// beatWait bounds one shard's beat.
	beatWait = 2 * time.Second
)

// A beat is a random word. Its age is counted back from the newest beat of its list, so that no two clocks are ever compared.
type beat struct {
	Word string        `json:"word"`
	Age  time.Duration `json:"age"`
}

// beats is a list with the newest first. It is never empty.
type beats []beat

// beatsIn reads a note. A missing one has the word "", which stays on the first lists as any other does.
func beatsIn(note Note) (list beats) {
	if json.Unmarshal([]byte(note.Body), &list) != nil || len(list) == 0 {
		return beats{{Word: note.Body}}
	}
	return list
}

func (b beats) has(word string) bool {
	return slices.ContainsFunc(b, func(other beat) bool { return other.Word == word })
}

func (b beats) agree(other beats) bool { return b.has(other[0].Word) || other.has(b[0].Word) }

// next returns the list with one more beat. The one before it stays however old it is, since the home has no newer one yet.
func (b beats) next(elapsed time.Duration) beats {
	list := beats{{Word: rand.Text()[:12]}}
	for i, old := range b {
		if old.Age += elapsed; i == 0 || old.Age <= beatsKept {
			list = append(list, old)
		}
	}
	return list
}

// isYounger reports whether a note has been written within some time. A clock that was set far back makes it old.
func isYounger(note Note, limit time.Duration) bool {
	return !note.Written.IsZero() && note.Age.Abs() < limit
}

// A pair is a shard's note of its beats and the home's copy of that, as they were last read.
type pair struct {
	home, shard Access
	copied, own Note
}

// beatsName returns the name of both notes. It is the prefix of no other.
func beatsName(clusterID string, index int) string {
	return fmt.Sprintf("beats:%s:%d:", clusterID, index)
}

func newPair(home, shard Access, clusterID string, index int) *pair {
	missing := Note{Name: beatsName(clusterID, index)}
	return &pair{home, shard, missing, missing}
}

func (a Access) reread(ctx context.Context, note *Note) error {
	found, err := aside(ctx, a, func(a Access) ([]Note, error) { return a.Notes(ctx, note.Name) })
	*note = append(found, Note{Name: note.Name})[0]
	return err
}

func (a Access) rewrite(ctx context.Context, note Note, body string) (written bool, err error) {
	return aside(ctx, a, func(a Access) (bool, error) { return a.PutNote(ctx, note, body) })
}

// errApart says that the two lists of a pair disagree.
var errApart = errors.New("it and the home database are from different moments, or from different copies of the cluster")

// read returns errApart only if the home's copy has stayed the same while the shard was read.
func (p *pair) read(ctx context.Context) error {
	for first := true; ; first = false {
		before := p.copied.Body
		if err := p.home.reread(ctx, &p.copied); err != nil {
			return fmt.Errorf("asking the home database whether this one has been restored: %w", err)
		}
		if !first && p.copied.Body == before {
			return errApart
		}
		if err := p.shard.reread(ctx, &p.own); err != nil || beatsIn(p.own).agree(beatsIn(p.copied)) {
			return err
		}
	}
}

// beat adds a beat to a pair that agrees, unless it has just had one. It leaves the rest to any other process that it meets.
func (p *pair) beat(ctx context.Context) error {
	// The copy differs after a kill between the two writes below, or after a failover.
	if p.copied.Body != p.own.Body {
		if err := p.copyOwn(ctx); err != nil {
			return err
		}
		if err := p.read(ctx); err != nil || p.copied.Body != p.own.Body {
			return err
		}
	}
	list := beatsIn(p.own)
	if isYounger(p.own, beatGap) && list[len(list)-1].Age <= beatsKept {
		return nil
	}
	list = list.next(p.own.Age.Abs())
	body, _ := json.Marshal(list) // plain structs cannot fail
	written, err := p.shard.rewrite(ctx, p.own, string(body))
	if written {
		written, err = p.home.rewrite(ctx, p.copied, string(body))
	}
	if !written || list[len(list)-1].Age <= beatsKept {
		return err
	}
	// After a rest, a second beat drops the one that every dump from that time has.
	if err := p.read(ctx); err != nil {
		return err
	}
	return p.beat(ctx)
}

// copyOwn gives the home the shard's list, unless its copy has changed since it was read.
func (p *pair) copyOwn(ctx context.Context) error {
	if p.own.Body != "" {
		_, err := p.home.rewrite(ctx, p.copied, p.own.Body)
		return err
	}
	_, err := aside(ctx, p.home, func(home Access) (none struct{}, err error) {
		return none, home.Exec(ctx, db.Background+"DELETE FROM "+NotesTable+" WHERE name = ? AND body = ?", p.copied.Name, p.copied.Body)
	})
	return err
}

// Beat gives each shard a beat. One that is silent goes without and holds up no other. One that disagrees with the home is no longer used.
func (k Keeper) Beat(ctx context.Context) {
	s := k.Snapshot()
	if s.Home.Dialect == db.SQLite {
		return
	}
	// Only a few shards work in the home at once, but one that has not answered soon gives up its place.
	places := make(chan struct{}, Parallel/4)
	var running sync.WaitGroup
	for _, d := range s.Copies() {
		places <- struct{}{}
		leave := sync.OnceFunc(func() { <-places })
		running.Go(func() {
			defer leave()
			defer time.AfterFunc(beatWait/20, leave).Stop()
			ctx, cancel := context.WithTimeout(ctx, beatWait)
			defer cancel()
			p := newPair(s.Home.On(nil), d.On(nil), s.ID(), d.Index)
			if err := p.read(ctx); err == nil {
				_ = p.beat(ctx) // the next round makes up for it
			} else if errors.Is(err, errApart) {
				k.stopUsing(ctx, d)
			}
		})
	}
	running.Wait()
}
