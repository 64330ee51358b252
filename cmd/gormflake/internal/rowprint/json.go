package rowprint

import (
	"bufio"
	"cmp"
	"database/sql"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON prints an array with an object for each row. After an error it leaves the array open, so that a part cannot pass for the whole.
func JSON(w io.Writer, rows *sql.Rows) error {
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	keys := keysOf(names)
	out, line, before := bufio.NewWriter(w), []byte(nil), "[\n"
	err = eachRow(rows, func(row []value) error {
		line = append(append(line[:0], before...), '{')
		for i, v := range row {
			if i > 0 {
				line = append(line, ',')
			}
			line = appendJSON(append(appendString(line, keys[i]), ':'), v)
		}
		before = ",\n"
		_, err := out.Write(append(line, '}'))
		return err
	})
	end := "\n]\n"
	if err != nil {
		end = "\n"
	} else if line == nil {
		end = "[]\n"
	}
	_, _ = out.WriteString(end) // the writer keeps its error
	return cmp.Or(err, out.Flush())
}

// keysOf numbers the later columns of a name, as in id_2, since a reader of JSON would keep only one.
func keysOf(names []string) (keys []string) {
	for _, name := range names {
		name = strings.ToValidUTF8(name, "\ufffd")
		key := name
		for n := 2; slices.Contains(keys, key) || key != name && slices.Contains(names, key); n++ {
			key = name + "_" + strconv.Itoa(n)
		}
		keys = append(keys, key)
	}
	return keys
}

func appendJSON(line []byte, v value) []byte {
	switch {
	case v.kind == null:
		return append(line, "null"...)
	case v.kind == literal:
		return append(line, v.text...)
	case v.kind == binary || !utf8.ValidString(v.text):
		return append(line, `{"hex":"`+v.hex()+`"}`...)
	}
	return appendString(line, v.text)
}

// appendString escapes more than encoding/json, which passes DEL, the C1 controls and those of the text's direction.
func appendString(line []byte, s string) []byte {
	line = append(line, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			line = append(line, '\\', byte(r))
		case r == '\n':
			line = append(line, `\n`...)
		case isHidden(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				line = fmt.Appendf(line, `\u%04x`, unit)
			}
		default:
			line = utf8.AppendRune(line, r)
		}
	}
	return append(line, '"')
}
