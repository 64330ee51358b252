package online

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// maxUnindexed is the most rows of a table with no index to find them by. Each write then reads the whole shadow.
const maxUnindexed = 10_000

// Facts are what a plan has to know of a table besides its definition.
type Facts struct {
	// Rows and Bytes are the server's estimates.
	Rows, Bytes int64
	// Obstacle says why it cannot be copied online, in words that follow its name. It is "" if it can.
	Obstacle string
}

// Examine reads the facts of a table that has its Definition.
func Examine(ctx context.Context, conn *admin.Conn, t *schema.Table) (f Facts, err error) {
	if f.Rows, f.Bytes, err = t.On(conn).Size(ctx); err != nil {
		return f, err
	}
	if f.Obstacle = obstacle(t, conn.MariaDB); f.Obstacle != "" {
		return f, nil
	}
	if keyIndex(t) == nil {
		more, err := db.LastRow(ctx, conn, fmt.Sprintf("SELECT 1 FROM %s LIMIT 1 OFFSET %d", t.SQL(), maxUnindexed))
		if more != nil || err != nil {
			f.Obstacle = fmt.Sprintf("has over %d rows, and no index on a NOT NULL column to find them by", maxUnindexed)
			return f, err
		}
	}
	triggers, err := readTriggers(ctx, conn, t)
	for _, trigger := range triggers {
		if why := trigger.obstacle(t.Table); why != "" {
			f.Obstacle = "has the trigger " + quote(trigger.Name) + ", which " + why
		}
	}
	return f, err
}

func obstacle(t *schema.Table, mariaDB bool) string {
	d := t.Definition
	switch {
	case !t.InnoDB:
		return "has the engine " + t.Engine + ", in which a write and its copy would not commit together"
	case t.Versioned:
		return "has system versioning, whose history a copy would lose"
	case d.Options.Has("directory"):
		return "has a DATA DIRECTORY of its own"
	case t.Column("FTS_DOC_ID") != nil:
		return "has the column FTS_DOC_ID, whose values a copy cannot write again"
	case slices.ContainsFunc(t.Triggers, func(p schema.Program) bool { return strings.HasPrefix(p.Name, capturePrefix) }):
		return "is being copied by the migration of another database"
	}
	for _, item := range d.Items {
		// The server shows a question mark for a character of four bytes.
		mayBeLost := func(t sqlparse.Token) bool { return t.Kind == sqlparse.StringToken && strings.Contains(t.Value, "?") }
		if !mariaDB && item[0].Is("constraint") && slices.ContainsFunc(item, mayBeLost) {
			return "has a CHECK with a question mark in a string, which may stand for a character that the server cannot show"
		}
	}
	return ""
}

var plain = regexp.MustCompile(`^\w+$`)

func (t Trigger) obstacle(table string) string {
	switch {
	case !slices.Contains(events, t.On):
		return "fires on several kinds of statement"
	case strings.Contains(t.Mode, "ORACLE"):
		return "is written for sql_mode = ORACLE"
	case !strings.HasPrefix(t.Charset, "utf8") && strings.ContainsFunc(t.Name+table+t.Definer, func(r rune) bool { return r > 127 }):
		return "was made in the character set " + t.Charset + ", and has names that are not ASCII"
	case t.staleCollation && sqlparse.Tokens(db.MySQL, string(t.Body)).Has("declare"):
		return "declares variables, and was made when its database had another collation. Making it again would change theirs"
	}
	return ""
}

// Stall returns how long writers should expect to wait at most. A rename rewrites every foreign key that refers to its table.
func (g *Group) Stall(mariaDB bool) time.Duration {
	perKey, most := 20*time.Millisecond, 0
	if mariaDB {
		perKey = 10 * time.Millisecond
	}
	referring := map[schema.Name]int{}
	for _, m := range g.Members {
		for _, k := range m.Keys {
			referring[k.Parent]++
		}
	}
	for _, unit := range g.units() {
		keys := 0
		for _, m := range unit {
			keys += 1 + referring[m.Table]
		}
		most = max(most, keys)
	}
	return 100*time.Millisecond + time.Duration(most)*perKey
}
