package db

import (
	"slices"
	"strings"
)

const standardFunctions = `abs all any avg cast ceil ceiling char_length coalesce concat concat_ws convert count date decimal dense_rank exists
	extract floor greatest least left length lower ltrim max min mod now nullif numeric power rank replace right round row row_number rtrim sign
	some substr substring sum trim upper values varchar`

// builtIn has only names that every supported version of a server knows. Those of MySQL are MariaDB's too.
var builtIn = map[Dialect][]string{
	MySQL: strings.Fields(standardFunctions + ` date_add date_format date_sub datediff day found_rows hour if ifnull instr json_extract
		json_unquote last_insert_id month row_count timestampdiff unix_timestamp week year`),
	Postgres: strings.Fields(standardFunctions + " date_part date_trunc to_char"),
}

// IsBuiltIn reports whether a name in lower case, before a parenthesis, is known to be the server's own and no stored routine's.
// It knows only the common ones. SQLite stores no routines.
func (d Dialect) IsBuiltIn(name string) bool {
	return d == SQLite || slices.Contains(builtIn[d], name)
}
