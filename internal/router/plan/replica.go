package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlparse"
)

// ofServer matches the built-in functions that change their server or session, or ask about it.
var ofServer = regexp.MustCompile(`^(?:get_lock|release_(?:all_)?locks?|is_(?:free|used)_lock|(?:next|set|curr|last)val|last_insert_id|uuid_short|connection_id|(?:pg|txid|lo)_.*|dblink.*)$`)

// fitsReplica reports whether the text only reads the application's tables.
func (p *Plan) fitsReplica() bool {
	s := p.Statement
	if p.Writes || p.Locks || s.Locks || s.Sets || s.Asks != 0 || len(s.Tables) == 0 || !readsOnlyRows(s.Uses) {
		return false
	}
	tokens := p.tokens()
	for i, t := range tokens {
		if t.Is("sql_calc_found_rows") || t.Is("next") && tokens.At(i+1).Is("value") {
			return false
		}
	}
	return true
}

// ProgramsFitReplica reports whether some views and routines only read the application's tables.
func ProgramsFitReplica(programs []sqlparse.Program) bool {
	return !slices.ContainsFunc(programs, func(p sqlparse.Program) bool {
		return p.Writes || p.Builds || p.Hidden || p.Sets || p.Asks != 0 || !readsOnlyRows(p.Uses)
	})
}

// readsOnlyRows is false of a server's catalogue and of gormflake's own tables, by which programs decide what to write.
func readsOnlyRows(u sqlparse.Uses) bool {
	return !slices.ContainsFunc(u.Calls, func(call sqlparse.TableName) bool { return ofServer.MatchString(call.Name) }) &&
		!slices.ContainsFunc(u.Tables, func(t sqlparse.TableName) bool {
			prefix, _, has := strings.Cut(t.Name, "_")
			return has && slices.Contains([]string{"pg", "sqlite", "gormflake"}, prefix) ||
				slices.Contains([]string{"information_schema", "performance_schema", "mysql", "sys", "pg_catalog"}, strings.ToLower(t.Schema))
		})
}
