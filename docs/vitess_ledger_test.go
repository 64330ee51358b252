package docs

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/sqltype"
)

// gone is the value of a row that is not there.
const gone = ""

// A ledger has what the writers were told. Each row has a label, which unlike its ID is known even if its insert has failed.
type ledger struct {
	mu sync.Mutex
	// allowed has the values that each label's row may have: the last that was acknowledged, and those of the writes that have failed since.
	allowed map[string][]string
	ids     map[string]sqltype.ID
}

func (l *ledger) wrote(label string, id sqltype.ID, value string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.allowed[label] == nil {
		l.allowed[label] = []string{gone}
	}
	if err == nil {
		l.allowed[label], l.ids[label] = []string{value}, id
	} else if !errors.Is(err, gorm.ErrDuplicatedKey) {
		l.allowed[label] = append(l.allowed[label], value)
	}
}

// A storedRow has been read from MySQL itself.
type storedRow struct {
	table, label, value string
	id, key             sqltype.ID
	// shard is the remainder of the keys that belong where the row was found, or -1 at home.
	shard int
}

func readRows(t must.T, home *sql.DB, shards []*sql.DB) (stored []storedRow) {
	read := func(pool *sql.DB, shard int, table, columns string) {
		rows := must.Get(pool.Query("SELECT label, id, " + columns + " FROM " + table))(t)
		defer rows.Close()
		for rows.Next() {
			r := storedRow{table: table, shard: shard}
			must.OK(t, rows.Scan(&r.label, &r.id, &r.key, &r.value))
			stored = append(stored, r)
		}
		must.OK(t, rows.Err())
	}
	read(home, -1, "jobs", "id, label")
	read(home, -1, "plans", "id, label")
	for i, shard := range shards {
		read(shard, i, "users", "id, email")
		read(shard, i, "notes", "user_id, text")
	}
	return stored
}

// faults compares the rows of a cluster of so many shards with the ledger.
func (l *ledger) faults(stored []storedRow, shards int) (faults []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	byLabel, byID, byEmail := map[string]storedRow{}, map[sqltype.ID]storedRow{}, map[string]storedRow{}
	for _, r := range stored {
		if other, found := byLabel[r.label]; found || l.allowed[r.label] == nil {
			fault("extra: %+v beside %+v", r, other)
		}
		if other, found := byID[r.id]; found && (other.table == r.table || r.id > oldRows) {
			fault("repeated: %+v has the ID of %+v", r, other)
		}
		if other, found := byEmail[r.value]; found && r.table == "users" {
			fault("duplicated: %+v has the address of %+v", r, other)
		}
		if r.shard >= 0 && int(r.key)%shards != r.shard {
			fault("misplaced: %+v", r)
		}
		if byLabel[r.label], byID[r.id] = r, r; r.table == "users" {
			byEmail[r.value] = r
		}
	}
	for _, label := range slices.Sorted(maps.Keys(l.allowed)) {
		r, found := byLabel[label]
		if id, told := l.ids[label]; !slices.Contains(l.allowed[label], r.value) || found && told && r.id != id {
			fault("lost: %s should have the ID %d and one of %q, and is %+v", label, id, l.allowed[label], r)
		}
		if user, isWelcome := strings.CutSuffix(label, " welcome"); isWelcome && byLabel[user].id != r.key {
			fault("half: %+v was written in one transaction with %+v", r, byLabel[user])
		}
	}
	return faults
}
