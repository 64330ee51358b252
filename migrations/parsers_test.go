package migrations

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/mysql/schema"
	"github.com/gormflake/gormflake/internal/mysql/sqltext"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

var triggerBodies = map[string]string{
	"INSERT INTO a (x, `y`) VALUES (f(1, NEW.id), new.`id`), (OLD.id, 2)":          "a.y a.x",
	"BEGIN REPLACE db.b SELECT 1, NEW.id FROM c; UPDATE d t SET t.z = NEW.id; END": "b. d.z",
	"INSERT INTO a (x) VALUES (1) ON DUPLICATE KEY UPDATE x = x + 1, y = NEW.id":   "a.y",
	"UPDATE a SET x = CASE WHEN x THEN 1 ELSE 2 END, y = NEW.id":                   "a.y",
	"INSERT INTO a (x, y) VALUES (f(CASE WHEN NEW.end THEN 1 END, 0), NEW.id)":     "a.y",
	"SET NEW.root = NEW.id, NEW.n = NEW.id + 1":                                    ".root",
	"/* INSERT INTO a SET x = NEW.id; */ SELECT 'UPDATE a SET x = NEW.id'":         "",
}

func TestTriggerCopies(t *testing.T) {
	for body, want := range triggerBodies {
		var copies []string
		for _, w := range writesOf(sqltext.Tokenize(body)) {
			if w.copies("ID") {
				copies = append(copies, w.table.Table+"."+w.column)
			}
		}
		must.Equal(t, strings.Join(copies, " "), want)
	}
}

func TestKeysThatATriggerHandsOn(t *testing.T) {
	for body, want := range map[string]bool{
		"BEGIN DECLARE v BIGINT; SET v = NEW.id; END":                               true,
		"BEGIN DECLARE v BIGINT DEFAULT OLD.id; END":                                true,
		"SELECT NEW.id INTO @v":                                                     true,
		"CALL note(1, NEW.id)":                                                      true,
		"IF NEW.id > 1 THEN UPDATE a SET x = NEW.id WHERE y = OLD.id; END IF":       false,
		"BEGIN SET NEW.id = 5; SELECT n INTO @v FROM a JOIN b ON b.x = NEW.id; END": false,
	} {
		must.True(t, handsOn(sqltext.Tokenize(body), "id") == want, "%s: want %v", body, want)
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
		handsOn(sqltext.Tokenize(text), "id")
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
