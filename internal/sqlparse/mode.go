package sqlparse

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// InDefaultMode rewrites a program that MySQL or MariaDB has accepted under an sql_mode, so that Tokens finds its names and strings.
func InDefaultMode(text, sqlMode string) string {
	modes := strings.Split(sqlMode, ",")
	escapes := !slices.Contains(modes, "NO_BACKSLASH_ESCAPES")
	closers := map[byte]byte{}
	if slices.Contains(modes, "ANSI_QUOTES") {
		closers['"'] = '"'
	}
	if slices.Contains(modes, "MSSQL") {
		closers['['] = ']'
	}
	var out strings.Builder
	s := &scanner{dialect: db.MySQL, text: text, backslashes: escapes}
	var end int
	for at := 0; at < len(text); at = end {
		if closer, isName := closers[text[at]]; isName {
			var name []byte
			for end = at + 1; end < len(text) && (text[end] != closer || s.byteAt(end+1) == closer); end++ {
				name = append(name, text[end])
				if text[end] == closer {
					end++
				}
			}
			end++
			out.WriteString(db.MySQL.Quote(string(name)))
			continue
		}
		end = s.next(at)
		if piece := text[at:end]; !escapes && (piece[0] == '\'' || piece[0] == '"') {
			out.WriteString(strings.ReplaceAll(piece, `\`, `\\`))
		} else {
			out.WriteString(piece)
		}
	}
	return out.String()
}
