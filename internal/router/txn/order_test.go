package txn

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

// after returns a transaction that has run statements such as "lock:a write:b", where the letters are databases.
func after(statements string) *Tx {
	uses := map[string]Use{"read": 0, "write": Writes, "lock": Locks, "call": Calls, "subquery": Writes | Reads, "copy": Writes | Copies}
	databases, t := map[string]*cluster.Database{}, new(Tx)
	for statement := range strings.FieldsSeq(statements) {
		kind, name, _ := strings.Cut(statement, ":")
		if databases[name] == nil {
			databases[name] = &cluster.Database{Name: name, Index: int(name[0])}
			t.parts = append(t.parts, part{member: &member{database: databases[name]}})
		}
		if kind == "claim" {
			t.first = databases[name]
			continue
		}
		p := t.partIn(databases[name])
		p.changed = p.changed || uses[kind]&Writes != 0
		t.noteStatement(p, uses[kind])
	}
	return t
}

func TestOrderOfCommits(t *testing.T) {
	for statements, want := range map[string]string{
		"write:c write:a write:b write:c":               "abc",
		"write:b read:a":                                "ab",
		"read:a write:b":                                "ba",
		"lock:a write:a write:b":                        "ba",
		"write:a read:b write:b":                        "ba",
		"write:a lock:b read:b write:b":                 "ba",
		"write:a lock:b read:b write:b write:a":         "ba",
		"write:a subquery:b":                            "ba",
		"write:a read:c write:b":                        "bac",
		"write:b write:a read:b write:b read:a":         "ba",
		"call:a read:b write:b write:a":                 "ba",
		"call:a lock:b read:b write:b read:a write:a":   "ab",
		"call:a read:b write:b read:a write:a":          "ba",
		"read:b write:a read:b write:b read:a write:a":  "ba",
		"lock:a write:b read:a write:a":                 "ba",
		"lock:a lock:b read:a write:a read:b write:b":   "ba",
		"write:a read:b write:b read:c write:c":         "cba",
		"write:b read:a write:a claim:b":                "ba",
		"lock:b lock:a write:a claim:b":                 "ba",
		"lock:b read:a claim:b write:b copy:a":          "ba",
		"read:a write:a lock:b write:b write:a claim:b": "ba",
	} {
		tx, got := after(statements), ""
		must.OK(t, tx.orderParts())
		for _, p := range tx.parts {
			got += p.database.Name
		}
		must.True(t, got == want, "%s commits in the order %s, and not %s", statements, got, want)
	}
}

func TestAnExplicitLockThatHasToCommitFirstIsRefused(t *testing.T) {
	for _, statements := range []string{"lock:a read:b write:b claim:a", "lock:a lock:b read:b write:b claim:a", "lock:a claim:a subquery:b"} {
		must.Be(t, after(statements).orderParts(), placement.ErrCannotEnforce, "database b")
	}
}
