package migrations

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/must"
	"github.com/gormflake/gormflake/migrations/internal/schema"
	"github.com/gormflake/gormflake/migrations/internal/sqltext"
)

var triggerBodies = map[string]string{
	"INSERT INTO a (x, `y`) VALUES (f(1, NEW.id), new.`id`), (OLD.id, 2)":          "a.y a.x",
	"BEGIN REPLACE db.b SELECT 1, NEW.id FROM c; UPDATE d t SET t.z = NEW.id; END": "b. d.z",
	"SET NEW.root = NEW.id, NEW.n = NEW.id + 1":                                    ".root",
	"/* INSERT INTO a SET x = NEW.id; */ SELECT 'UPDATE a SET x = NEW.id'":         "",
}

func TestTriggerCopies(t *testing.T) {
	for body, want := range triggerBodies {
		var copies []string
		for _, w := range writesOf(body) {
			if w.copies("ID") {
				copies = append(copies, w.table.Table+"."+w.column)
			}
		}
		must.Equal(t, strings.Join(copies, " "), want)
	}
}

func TestGrants(t *testing.T) {
	g := schema.Grants{}.With("GRANT SELECT, LOCK TABLES ON `shop\\_%`.* TO `u`@`%`").With("GRANT ALL PRIVILEGES ON `a_b`.`t` TO `role`")
	allow := func(privilege, database, table string) bool {
		return g.Allow(privilege, schema.Name{Schema: database, Table: table})
	}
	must.Equal(t, []bool{allow("LOCK TABLES", "shop_1", ""), allow("ALTER", "a_b", "t")}, []bool{true, true})
	must.Equal(t, []bool{allow("SELECT", "shopx1", "t"), allow("ALTER", "axb", "t"), allow("ALTER", "a_b", ""), allow("SELECT", "", "")}, make([]bool, 4))
}

func FuzzParsers(f *testing.F) {
	for body := range triggerBodies {
		f.Add(body)
	}
	f.Add("CREATE TABLE `t` (\n  `id` int(11) NOT NULL AUTO_INCREMENT /*!80023 INVISIBLE */,\n  KEY (`id`)\n) AUTO_INCREMENT=5")
	f.Add("a.b=`c.d`.e")
	f.Fuzz(func(t *testing.T, text string) {
		writesOf(text)
		schema.Grants{}.With(text)
		d := sqltext.ParseDefinition(text)
		for _, item := range d.Items {
			must.Equal(t, d.Retype(item, "", false), d.Text(item))
			d.Retype(item, "bigint", false)
		}
		if child, parent, err := parseReference(text, "db"); err == nil {
			again, _, err := parseReference(child.sql()+"="+parent.sql(), "other")
			must.OK(t, err)
			must.Equal(t, again, child)
		}
	})
}
