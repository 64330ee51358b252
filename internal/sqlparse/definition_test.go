package sqlparse

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestColumnsThatDDLGivesACounter(t *testing.T) {
	for text, want := range map[string]string{
		"CREATE TABLE t (id BIGINT, price DECIMAL(9, 2), n INT NOT NULL AUTO_INCREMENT, KEY serial (n)) AUTO_INCREMENT = 5":   "n",
		"CREATE TABLE t (a SERIAL, b INT CHECK (b > 0) GENERATED ALWAYS AS IDENTITY, c INT DEFAULT nextval('s'))":             "a b c",
		"ALTER TABLE t ADD COLUMN IF NOT EXISTS a bigserial, ALTER b SET DEFAULT nextval('s'), CHANGE c d INT AUTO_INCREMENT": "a b d",
		"ALTER TABLE t ADD serial INT, DROP COLUMN serial, RENAME serial TO x, ADD note TEXT DEFAULT 'auto_increment'":        "",
		"ALTER TABLE t ENGINE InnoDB AUTO_INCREMENT 5, ALTER n DROP IDENTITY, CHANGE x serial INT":                            "",
	} {
		must.Equal(t, strings.Join(Parse(db.Postgres, text).Body.(*Definition).Counted, " "), want)
	}
}
