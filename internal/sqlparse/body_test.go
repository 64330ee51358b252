package sqlparse

import (
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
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
		for _, w := range Writes(Tokens(db.MySQL, body)) {
			if w.Copies("ID") {
				copies = append(copies, w.Table.Name+"."+w.Column)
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
		must.True(t, HandsOn(Tokens(db.MySQL, body), "id") == want, "%s: want %v", body, want)
	}
}

func TestWhatABodyNames(t *testing.T) {
	body := Tokens(db.MySQL, "BEGIN SELECT orders INTO n FROM shop.users u, `Tags` JOIN c ON 1; CALL note; INSERT INTO log VALUES (f(NEW.id), 'g(') ON DUPLICATE KEY UPDATE users = 1; END")
	must.Equal(t, TablesIn(body), []TableName{{Name: "n"}, {Schema: "shop", Name: "users"}, {Name: "tags"}, {Name: "c"}, {Name: "log"}})
	must.Equal(t, []bool{Calls(body, "Note"), Calls(body, "f"), Calls(body, "g"), Calls(body, "orders")}, []bool{true, true, false, false})
	must.Equal(t, []bool{NamesNew(body, "ID"), NamesNew(body, "orders")}, []bool{true, false})
}

func TestValuesLeftToTheServer(t *testing.T) {
	var left []bool
	for _, w := range Writes(Tokens(db.MySQL, "INSERT INTO a VALUES (0, NULL, DEFAULT, 1, '0', `null`)")) {
		left = append(left, w.LeftToTheServer())
	}
	must.Equal(t, left, []bool{true, true, true, false, false, false})
}

func FuzzBodies(f *testing.F) {
	for body := range triggerBodies {
		f.Add(body)
	}
	f.Add("CREATE TABLE `t` (\n  `id` int(11) NOT NULL AUTO_INCREMENT /*!80023 INVISIBLE */,\n  KEY (`id`)\n) AUTO_INCREMENT=5")
	f.Fuzz(func(t *testing.T, text string) {
		HandsOn(Tokens(db.MySQL, text), "id")
		TablesIn(Tokens(db.MySQL, text))
		d := ParseCreateTable(text)
		for _, item := range d.Items {
			must.Equal(t, d.Retype(item, "", false), d.Text(item))
			d.Retype(item, "bigint", false)
		}
	})
}

func TestTablesThatABodyWrites(t *testing.T) {
	for body, writes := range map[string]bool{
		"UPDATE LOW_PRIORITY plans SET n = 1":                                       true,
		"UPDATE OR ABORT `plans` SET n = 1":                                         true,
		"IF NEW.n THEN DELETE p FROM plans p; END IF":                               true,
		"AFTER INSERT ON t FOR EACH ROW REPLACE plans VALUES (1)":                   true,
		"AFTER INSERT OR UPDATE OF plans ON t BEGIN SELECT 1 FROM plans FOR UPDATE": false,
		"INSERT INTO t SELECT n FROM plans ON DUPLICATE KEY UPDATE plans = 1":       false,
		"UPDATE t SET plans = REPLACE(plans, 'a', 'b'); DELETE FROM archive.plans":  false,
	} {
		must.True(t, slices.Contains(WrittenTables(Tokens(db.MySQL, body)), TableName{Name: "plans"}) == writes, "%s", body)
	}
}

func TestTablesInUnusualPlaces(t *testing.T) {
	for _, text := range []string{
		"UPDATE LOW_PRIORITY IGNORE a, diary SET n = 1",
		"SELECT 1 FROM (SELECT 1 FROM a WHERE n) x, diary",
		"SELECT 1 FROM a JOIN a USING (id, n), diary",
		"SELECT 1 FROM a IGNORE INDEX (i, j), diary",
		"SELECT 1 FROM (a, diary)",
		"SELECT EXTRACT(DAY FROM a), n FROM diary",
		"DECLARE r ROW TYPE OF a; INSERT DELAYED diary VALUES (1)",
	} {
		must.Equal(t, slices.Compact(TablesIn(Tokens(db.MySQL, text))), []TableName{{Name: "a"}, {Name: "diary"}})
	}
}

func TestATriggersBodyIsWhatFollowsItsHead(t *testing.T) {
	for create, want := range map[string]string{
		"CREATE DEFINER=`each`@`%` TRIGGER `each` BEFORE INSERT ON `row` FOR EACH ROW SET NEW.a = 'each row'": "SET NEW.a = 'each row'",
		"CREATE TRIGGER b AFTER DELETE ON t for each row PRECEDES a\nBEGIN END":                               "BEGIN END",
		"CREATE TRIGGER b AFTER DELETE ON t FOR EACH ROW follows: BEGIN END":                                  "follows: BEGIN END",
	} {
		must.Equal(t, TriggerBody(create), want)
	}
}
