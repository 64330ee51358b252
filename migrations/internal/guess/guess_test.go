package guess

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

// desk returns some tables of INT columns. The first column of each is its primary key, and is being migrated if it is named id.
func desk(tables ...string) (Facts, Evidence) {
	f := Facts{Label: func(c *schema.Column) string { return c.Table.Table + "." + c.Name }, Quote: strings.TrimSpace}
	e := Evidence{map[columnName]sample{}, map[columnName]map[uint64]bool{}, map[columnName]uint64{}}
	for _, text := range tables {
		words := strings.Fields(text)
		t := &schema.Table{Name: schema.Name{Table: words[0]}, Indexes: []schema.Index{{Primary: true, Parts: []schema.Part{{Column: words[1]}}}}}
		for _, name := range words[1:] {
			t.Columns = append(t.Columns, &schema.Column{Name: name, Type: "int", Table: t})
		}
		if key := t.Column("id"); key != nil {
			t.Counter, f.Keys, f.Holders, e.highest[nameOf(key)] = key, append(f.Keys, key), append(f.Holders, key), 100
		}
		f.Tables = append(f.Tables, t)
	}
	return f, e
}

func found(f Facts, e Evidence) (lines []string) {
	for _, g := range Find(f, e) {
		line := fmt.Sprint(g.Column.Name, " ", g.Likely)
		if g.Parent != nil {
			line += " " + f.Label(g.Parent)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestNamesSuggestParents(t *testing.T) {
	f, e := desk("app_users id", "app_categories id", "app_notes id idUser category_id created_by parent_id max_users paid legacy_id")
	must.Equal(t, found(f, e), []string{
		"idUser true app_users.id", "category_id true app_categories.id", "created_by true app_users.id", "parent_id true app_notes.id", "legacy_id false",
	})
	f.Declared = f.Tables[2].Columns
	must.Equal(t, found(f, e), nil)
}

func TestPrimaryKeyIsAParentOnceItHoldsAKey(t *testing.T) {
	f, e := desk("users id", "profiles user_id", "photos id profile_id user_id")
	must.Equal(t, found(f, e), []string{"user_id true users.id", "profile_id false", "user_id true users.id"})
	f.Holders = append(f.Holders, f.Tables[1].Columns[0])
	must.Equal(t, found(f, e), []string{"profile_id true profiles.user_id", "user_id true users.id"})
}

func TestValuesSuggestParents(t *testing.T) {
	for cells, want := range map[string]string{"70 80 90 0 -1": "other_id true users.id", "70 80 91": "other_id false", "70 80 90 x": "other_id false", "70 80": "other_id false"} {
		f, e := desk("users id other_id")
		var s sample
		for _, cell := range strings.Fields(cells) {
			s.add(cell)
		}
		e.samples[nameOf(f.Tables[0].Column("other_id"))], e.stored[nameOf(f.Keys[0])] = s, map[uint64]bool{70: true, 80: true, 90: true}
		must.Equal(t, found(f, e), []string{want})
	}
}
