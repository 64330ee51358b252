package engine

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A shownProgram is what SHOW CREATE says of a trigger, routine or event.
type shownProgram struct {
	mode, text string
	// charset and collation are those of the session that made it, and databaseCollation is the one that its database had.
	charset, collation, databaseCollation string
}

func showCreate(p schema.Program) string {
	if p.Kind == schema.Routine {
		return "SHOW CREATE " + p.Form + " " + quote(p.Name)
	}
	return "SHOW CREATE " + p.Kind + " " + quote(p.Name)
}

func (e *mysql) show(ctx context.Context, p schema.Program) (shownProgram, error) {
	row, err := db.LastRow(ctx, e.link.Conn, showCreate(p))
	if err == nil && row == nil {
		err = sql.ErrNoRows
	}
	if err != nil {
		return shownProgram{}, fmt.Errorf("reading the %s %s: %w", p.Kind, p.Name, err)
	}
	if p.Kind == schema.Event { // it has a time zone too
		row = slices.Delete(row, 2, 3)
	}
	return shownProgram{row[1], row[2], row[3], row[4], row[5]}, nil
}

// readBodies reads the programs again, since the catalogue has lost their escapes, and their quotes depend on their modes.
func (e *mysql) readBodies(ctx context.Context, s *Schema) error {
	for i, p := range s.Programs {
		if p.Kind == schema.View || p.Body == "" {
			continue
		}
		shown, err := e.show(ctx, p)
		if err != nil {
			return err
		}
		text := sqlparse.InDefaultMode(shown.text, shown.mode)
		tokens := sqlparse.Tokens(db.MySQL, text)
		if at := tokens.Index(map[string]string{schema.Trigger: "each", schema.Routine: strings.ToLower(p.Form), schema.Event: "do"}[p.Kind]); at >= 0 {
			s.Programs[i].Body = text[tokens[at].End:]
		}
	}
	return nil
}

// carried returns the programs that the targets get: the sharded tables' triggers, each after the routines that it is the first to call.
func (s *Schema) carried() (all []schema.Program) {
	for _, p := range s.Programs {
		if p.Kind != schema.Trigger || s.Table(p.Table) == nil {
			continue
		}
		_, called := s.Reach(db.MySQL, p)
		for _, name := range called {
			for _, r := range s.Programs { // a function and a procedure can have one name
				if r.Kind == schema.Routine && r.Name == name.Name && !slices.ContainsFunc(all, func(known schema.Program) bool { return known.Name == r.Name && known.Form == r.Form }) {
					all = append(all, r)
				}
			}
		}
		all = append(all, p)
	}
	return all
}

// findDependencies names whatever the sharded tables and their programs use, and the targets do not get. The plan itself looks
// for the database's other tables and views.
func (e *mysql) findDependencies(ctx context.Context, s *Schema) error {
	sequences, err := db.Values[string](ctx, e.link.Conn, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'SEQUENCE'")
	if err != nil {
		return err
	}
	const sequenceRemedy = "Fill the column from the application, and take the sequence out"
	for _, t := range s.Tables {
		if t.Obstacles != nil { // it may not even be there
			continue
		}
		shown, err := schema.Name{Schema: s.Name, Table: t.Name}.On(e.link.Conn).ShowCreate(ctx)
		if err != nil {
			return err
		}
		for _, c := range t.Columns {
			item, name := shown.Column(c.Name), t.Name+"."+c.Name
			if slices.ContainsFunc([]string{"nextval", "lastval", "setval"}, item.Has) {
				s.Concerns = append(s.Concerns, Concern{"counter", name, "its default uses a sequence, which stays behind, and whose numbers each shard would repeat", sequenceRemedy, Blocks})
			}
			if what := e.unspelled(c.Column, item); what != "" {
				s.Concerns = append(s.Concerns, Concern{"table", name, what + " has a question mark, which is also how the server shows an emoji, so the targets may get another",
					"If it is no real question mark, make the column a VARCHAR, and write a default as an expression, such as CONCAT('...')", BlocksUnlessAccepted})
			}
		}
	}
	for _, p := range s.carried() {
		body := sqlparse.Tokens(db.MySQL, p.Body)
		if used := sequencesIn(body, sequences); used != nil {
			s.Concerns = append(s.Concerns, Concern{p.Kind, p.Name, "it uses the sequence " + strings.Join(used, ", ") + ", which stays behind, and whose numbers each shard would repeat", sequenceRemedy, Blocks})
		}
		if used := s.outsideNames(body); used != nil {
			s.Concerns = append(s.Concerns, Concern{p.Kind, p.Name, "it uses " + strings.Join(used, ", ") + ", which the targets do not get, so writes would fail or go astray",
				"Do its work in the application, unless each target's server has that", BlocksUnlessAccepted})
		}
		if p.Kind == schema.Routine && p.Body == "" {
			s.Concerns = append(s.Concerns, Concern{p.Kind, p.Name, "a trigger calls it, and this account may not read its text", "Grant SHOW_ROUTINE, or SELECT on all databases", Blocks})
		}
	}
	return nil
}

// unspelled says which part of a column may have a character that SHOW CREATE TABLE cannot spell.
func (e *mysql) unspelled(c schema.Column, item sqlparse.Run) string {
	if !slices.Contains([]string{"utf8mb4", "utf16", "utf16le", "utf32", "gb18030"}, c.Charset) {
		return ""
	}
	if strings.Contains(c.Type, "?") {
		return "one of its labels"
	}
	if at := item.Index("default"); e.link.Conn.MariaDB && at >= 0 && strings.HasSuffix(c.Kind(), "char") && strings.Contains(item.At(at+1).Value, "?") {
		return "its default"
	}
	return ""
}

// sequencesIn returns those of a database's sequences that a body draws from. Those of other databases are among its outsideNames.
func sequencesIn(body sqlparse.Run, sequences []string) (used []string) {
	for i, t := range body {
		at := slices.IndexFunc(sequences, func(name string) bool { return strings.ToLower(name) == t.Name() })
		start := i
		if body.At(i - 1).Is(".") {
			start -= 2
		}
		if at >= 0 && (takesSequence(body, start) || body.At(start-1).Is("from") || body.At(i+1).Is(".") && strings.HasSuffix(body.At(i+2).Name(), "val")) {
			used = append(used, sequences[at])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(used)))
}

// takesSequence reports whether a sequence's name has to stand at a place.
func takesSequence(body sqlparse.Run, at int) bool {
	return body.At(at-1).Is("for") && body.At(at-2).Is("value") ||
		body.At(at-1).Is("(") && slices.Contains([]string{"nextval", "lastval", "setval"}, body.At(at-2).Name())
}

// outsideNames returns the tables and sequences of other databases that a body names, and the routines that it calls by a
// database's or a package's name. A target would call this database's own in that way.
func (s *Schema) outsideNames(body sqlparse.Run) (names []string) {
	for _, t := range sqlparse.TablesIn(body) {
		if t.Schema != "" && t.Schema != "new" && t.Schema != "old" && !strings.EqualFold(t.Schema, s.Name) && !declaresAlias(body, t.Schema) {
			names = append(names, t.Schema+"."+t.Name)
		}
	}
	for i, t := range body {
		if !t.IsName() || !body.At(i+1).Is(".") || !body.At(i+2).IsName() {
			continue
		}
		isOwnTable := strings.EqualFold(t.Value, s.Name) && body.At(i-1).Is("into") // with its columns
		drawn := takesSequence(body, i) || body.At(i+3).Is(".") && slices.Contains([]string{"nextval", "currval"}, body.At(i+4).Name())
		if body.At(i+3).Is("(") && !isOwnTable || body.At(i-1).Is("call") || drawn && !strings.EqualFold(t.Value, s.Name) {
			names = append(names, t.Value+"."+body[i+2].Value)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// declaresAlias reports whether a name follows AS, so that EXTRACT(DAY FROM u.born) names no table.
func declaresAlias(body sqlparse.Run, name string) bool {
	for i, t := range body {
		if t.Name() == name && !body.At(i+1).Is(".") && (body.At(i-1).Is("as") || body.At(i-2).Is("from") || body.At(i-2).Is("join")) {
			return true
		}
	}
	return false
}
