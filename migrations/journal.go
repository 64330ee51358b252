package migrations

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/migrations/internal/online"
)

const (
	journalTable = handover.Journal
	// journalFormat is the version that this release writes, and the newest that it reads.
	journalFormat = 2
)

// A note is one row of the journal. Each has one of the first six fields.
type note struct {
	// Key is a column that has, or had, AUTO_INCREMENT.
	Key *columnName `json:"key,omitempty"`
	// Reference is a child column and the key that it holds, as the user confirmed them.
	Reference *[2]columnName `json:"reference,omitempty"`
	// Column holds keys and has no single parent, as the user confirmed it.
	Column *columnName `json:"column,omitempty"`
	// ForeignKey is one that is, or was, taken away.
	ForeignKey *schema.QualifiedKey `json:"foreign_key,omitempty"`
	// Group is an online copy that is unfinished.
	Group *online.Group `json:"group,omitempty"`
	// Copied is a table that pt-online-schema-change was working on. Only format 1 has it.
	Copied *schema.Name `json:"copied,omitempty"`

	// Step is the one that has begun a Group's copy.
	Step Step `json:"step,omitempty"`
	// Journal is where the note of a Column or a Group was written. A journal with no key has nothing else to tell a copy by.
	Journal *schema.Name `json:"journal,omitempty"`
	// Definition is the key's column or the foreign key's clause, as SHOW CREATE TABLE had it.
	Definition string `json:"definition,omitempty"`
	// Counter is the key's AUTO_INCREMENT value before its table was copied.
	Counter uint64 `json:"counter,omitempty,string"`
	// Orphans is how many the foreign key had before, and Slipped how many more it had once it was back.
	Orphans int64 `json:"orphans,omitempty"`
	Slipped int64 `json:"slipped,omitempty"`
	// Fenced says that the key's table may have a fence or a guard, for accounts that cannot see triggers.
	Fenced bool `json:"fenced,omitempty"`
}

type columnName struct {
	schema.Name
	Column string `json:"column"`
}

func nameOf(c *schema.Column) columnName { return columnName{c.Table.Name, c.Name} }

func (c columnName) sql() string { return c.SQL() + "." + db.MySQL.Quote(c.Column) }

func (n note) name() string {
	switch {
	case n.Key != nil:
		return "key " + n.Key.SQL()
	case n.Reference != nil:
		return "reference " + n.Reference[0].sql() + "=" + n.Reference[1].sql()
	case n.Column != nil:
		return "column " + n.Column.sql()
	case n.Group != nil:
		return "online copy"
	case n.ForeignKey != nil:
		return "foreign key " + n.ForeignKey.ID()
	}
	return "copy " + n.Copied.SQL()
}

// origin returns the database in whose journal a note was written, or "" if the note does not tell.
func (n note) origin() string {
	switch {
	case n.Key != nil:
		return n.Key.Schema
	case n.Journal != nil:
		return n.Journal.Schema
	}
	return ""
}

func journalOf(database string) schema.Name {
	return schema.Name{Schema: database, Table: journalTable}
}

func readJournal(ctx context.Context, conn db.Querier, database string) ([]note, error) {
	var notes []note
	var damage error
	err := db.EachText(ctx, conn, func(row []string) {
		var n note
		if format, _ := strconv.Atoi(row[0]); format > journalFormat {
			damage = fmt.Errorf("it has format %d, and this release reads up to %d: upgrade gormflake", format, journalFormat)
		} else if err := json.Unmarshal([]byte(row[1]), &n); err != nil {
			damage = cmp.Or(damage, fmt.Errorf("it is damaged: %w", err))
		} else if origin := n.origin(); origin != "" && origin != database {
			damage = cmp.Or(damage, copiedJournalError(origin, database))
		}
		notes = append(notes, n)
	}, "SELECT format, body FROM "+journalOf(database).SQL()+" ORDER BY name")
	if err = cmp.Or(err, damage); err != nil {
		return nil, fmt.Errorf("reading %s: %w", journalTable, err)
	}
	return notes, nil
}

// copiedJournalError keeps a rehearsal on a restored copy from changing the tables of the original.
func copiedJournalError(origin, copied string) error {
	replace := func(column string, spell func(database string) string) string {
		return fmt.Sprintf("%s = REPLACE(%[1]s, %s, %s)", column, db.MySQLString(spell(origin)), db.MySQLString(spell(copied)))
	}
	inName := func(database string) string { return " " + db.MySQL.Quote(database) + "." }
	inBody := func(database string) string {
		text, _ := json.Marshal(database) // a string always encodes
		return `"schema":` + string(text)
	}
	return fmt.Errorf("it describes the database %s. If this one is a copy of that, or was renamed, run: UPDATE %s SET %s, %s",
		readable(origin), journalOf(copied).SQL(), replace("name", inName), replace("body", inBody))
}

func createJournal(database string) string {
	return "CREATE TABLE IF NOT EXISTS " + journalOf(database).SQL() + " (name VARCHAR(600) NOT NULL PRIMARY KEY, format INT NOT NULL, body LONGTEXT NOT NULL)" +
		" ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
}

// write commits notes, all or none.
func (s *session) write(ctx context.Context, notes ...note) error {
	if len(notes) == 0 {
		return nil
	}
	rows := make([]string, len(notes))
	for i, n := range notes {
		body, err := json.Marshal(n)
		if err != nil {
			return err
		}
		rows[i] = fmt.Sprintf("(%s, %d, %s)", db.MySQLString(n.name()), journalFormat, db.MySQLString(string(body)))
	}
	return s.exec(ctx, "INSERT INTO "+journalOf(s.database).SQL()+" (name, format, body) VALUES "+strings.Join(rows, ", ")+" ON DUPLICATE KEY UPDATE format = VALUES(format), body = VALUES(body)")
}

func (s *session) erase(ctx context.Context, n note) error {
	return s.exec(ctx, eraseSQL(s.database, n))
}

func eraseSQL(database string, n note) string {
	return "DELETE FROM " + journalOf(database).SQL() + " WHERE name = " + db.MySQLString(n.name())
}

// journalAction records the keys and the confirmed references, which later steps could not find otherwise.
// fences says whether the step puts up fences.
func (v *survey) journalAction(fences bool) Action {
	var notes []note
	for _, k := range v.keys {
		name, d := nameOf(k.Column), k.Table.Definition
		n := note{Key: &name, Definition: d.Text(d.Column(k.Name)), Counter: d.Counter(), Fenced: fences}
		if k.note != nil {
			n.Definition, n.Counter, n.Fenced = k.note.Definition, max(n.Counter, k.note.Counter), n.Fenced || k.note.Fenced
		}
		notes = append(notes, n)
	}
	for _, reference := range v.confirmed {
		notes = append(notes, note{Reference: &reference})
	}
	journal := journalOf(v.database)
	for _, column := range v.confirmedColumns {
		notes = append(notes, note{Column: &column, Journal: &journal})
	}
	var create []string
	if !v.hasJournal {
		create = []string{createJournal(v.database)}
	}
	return Action{Description: "note the progress in gormflake_journal", SQL: append([]string{}, create...), run: func(ctx context.Context, s *session) error {
		if err := s.exec(ctx, create...); err != nil {
			return err
		}
		return s.write(ctx, notes...)
	}}
}
