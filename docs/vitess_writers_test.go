package docs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/sqltype"
)

// The tutorial's models, with a broadcast table and a home table.
type (
	User struct {
		ID     sqltype.ID `gormflake:"shard"`
		Label  string
		Email  string `gorm:"size:100;uniqueIndex"`
		PlanID sqltype.ID
		Plan   *Plan
		Notes  []Note
	}
	Note struct {
		ID     sqltype.ID
		Label  string
		UserID sqltype.ID `gorm:"<-:create" gormflake:"shard"`
		Text   string
	}
	Plan struct {
		ID    sqltype.ID `gormflake:"broadcast"`
		Label string
	}
	Job struct {
		ID    sqltype.ID
		Label string
	}
)

// oldRows is how many users, and how many notes, have IDs from AUTO_INCREMENT.
const oldRows = 200

const forgottenName = "forgotten"

// beat is how often each writer writes. All wake at the same moment, so that they race.
const beat = 100 * time.Millisecond

// A process is one of the application's, with pools and a node of its own.
type process struct {
	*handover
	name string
	db   *gorm.DB
	stop func()

	// written counts acknowledged writes, beaten the addresses that another had taken, and failed the other errors.
	written, beaten, failed atomic.Int64
	errors                  sync.Map // the beginnings of those that have been logged

	user User // the last that race has signed up
	note Note // the last that work has added
}

func (h *handover) launch(name string, db *gorm.DB) *process {
	h.Helper()
	must.OK(h, gormflake.Check(db, &Plan{}, &User{}, &Note{}, &Job{}))
	node := must.Get(gormflake.Generator(db))(h).Node()
	for _, other := range h.running {
		must.True(h, node != must.Get(gormflake.Generator(other.db))(h).Node(), "%s and %s have the node %d", name, other.name, node)
	}
	p := &process{handover: h, name: name, db: db}
	ctx, cancel := context.WithCancel(h.Context())
	var writers sync.WaitGroup
	for _, write := range []func(n int64){p.race, p.work} {
		writers.Go(func() {
			for ctx.Err() == nil {
				next := time.Now().Truncate(beat).Add(beat)
				time.Sleep(time.Until(next))
				h.writing.RLock()
				write(int64(next.Sub(h.began) / beat))
				h.writing.RUnlock()
			}
		})
	}
	p.stop = sync.OnceFunc(func() {
		cancel()
		writers.Wait()
		h.Logf("%s: %d written, %d beaten to an address, %d failed; closing: %v", name, p.written.Load(), p.beaten.Load(), p.failed.Load(), gormflake.Close(db))
		delete(h.running, name)
	})
	h.Cleanup(p.stop)
	h.running[name] = p
	return p
}

func (p *process) count(err error) error {
	switch {
	case err == nil:
		p.written.Add(1)
	case errors.Is(err, gorm.ErrDuplicatedKey):
		p.beaten.Add(1)
	default:
		p.failed.Add(1)
		if !p.mayFail.Load() && p.name != forgottenName && !errors.Is(err, gormflake.ErrConflict) && !strings.Contains(err.Error(), "Error 1213") {
			p.Errorf("%s has got an error that is no duplicate and no deadlock: %v", p.name, err)
		}
		if _, seen := p.errors.LoadOrStore(fmt.Sprintf("%.60s", err), true); !seen {
			p.Logf("%s: %v", p.name, err)
		}
	}
	return err
}

// race goes for the address that all processes want at the nth beat. Some are given up, and wanted again a little later.
func (p *process) race(n int64) {
	label := fmt.Sprint(p.name, " user ", n)
	if n%4 == 1 && p.user.ID != 0 {
		email := fmt.Sprint(p.name, n, "@example.com")
		p.ledger.wrote(p.user.Label, p.user.ID, email, p.count(p.db.Model(&User{ID: p.user.ID}).Update("email", email).Error))
		return
	}
	if n%8 >= 4 { // or the routers, which are quicker, would always win
		time.Sleep(rand.N(beat / 4))
	}
	wanted := n
	if n%4 == 3 {
		wanted -= 7
	}
	user := User{Label: label, Email: fmt.Sprint(wanted, "@example.com"), PlanID: 1, Notes: []Note{{Label: label + " welcome", Text: "Welcome"}}}
	err := p.count(p.db.Create(&user).Error)
	p.ledger.wrote(label, user.ID, user.Email, err)
	p.ledger.wrote(user.Notes[0].Label, user.Notes[0].ID, "Welcome", err)
	if p.user = (User{}); err == nil && n%4 == 0 {
		p.user = user
	}
}

// work gives an old user a note, changes that, and deletes every other one. It also writes the home table.
func (p *process) work(n int64) {
	label := fmt.Sprint(p.name, " row ", n)
	switch note := p.note; {
	case n%4 == 0:
		job := Job{Label: label}
		err := p.count(p.db.Create(&job).Error)
		p.ledger.wrote(label, job.ID, label, err)
	case n%4 == 1 || note.ID == 0:
		note = Note{Label: label, UserID: 1 + rand.N[sqltype.ID](oldRows), Text: "new"}
		err := p.count(p.db.Create(&note).Error)
		if p.ledger.wrote(label, note.ID, note.Text, err); err == nil {
			p.note = note
		}
	case n%8 == 3:
		p.ledger.wrote(note.Label, note.ID, gone, p.count(p.db.Where("user_id = ?", note.UserID).Delete(&note).Error))
		p.note = Note{}
	default:
		note.Text = label
		p.ledger.wrote(note.Label, note.ID, label, p.count(p.db.Save(&note).Error))
	}
}
