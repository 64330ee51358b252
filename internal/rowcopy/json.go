package rowcopy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// MySQL's JSON has more types than its text can say, and its parser rounds some doubles. So a document is read together with
// the types of its values, and is written as an expression that gives each value its type again.

// readJSON has %[1]s for the column. It gives the types, a line break, and the text. The types are an array of three: the
// document's own, and those of all cells and of all members by their numbers, where the text may not say them.
var readJSON = "CAST(CONCAT(JSON_ARRAY(IF(" + isTyped("%[1]s") + ", JSON_TYPE(%[1]s), ''), " + typesAt("$**[*]") + ", " + typesAt("$**.*") + "), _utf8mb4 X'0A', %[1]s) AS BINARY)"

func isTyped(value string) string {
	return "JSON_TYPE(" + value + ") NOT IN ('OBJECT', 'ARRAY', 'STRING', 'BOOLEAN', 'NULL') AND (JSON_TYPE(" + value + ") <> 'INTEGER' OR LENGTH(" + value + ") > 9)"
}

func typesAt(path string) string {
	return "(SELECT JSON_OBJECTAGG(gormflake_n, JSON_TYPE(gormflake_v)) FROM JSON_TABLE(%[1]s, '" + path +
		"' COLUMNS (gormflake_n FOR ORDINALITY, gormflake_v JSON PATH '$')) gormflake_values WHERE " + isTyped("gormflake_v") + ")"
}

// LosesJSON returns the condition that a MySQL document has a value which SQL cannot write: one from a BIT, BINARY or BLOB
// column, or a TIME of 32 hours or more, which the server stores as another. The tests of the text only save time.
// With EXISTS, the server can miss rows.
func LosesJSON(column string) string {
	return strings.ReplaceAll(`(CAST($c AS CHAR) LIKE '%"base64:type%' OR CAST($c AS CHAR) LIKE '%:__.______"%') AND 0 < (SELECT COUNT(*) FROM `+
		`JSON_TABLE(JSON_EXTRACT(JSON_ARRAY($c), '$**[*]', '$**.*'), '$[*]' COLUMNS (gormflake_v JSON PATH '$')) gormflake_values WHERE `+
		`JSON_TYPE(gormflake_v) IN ('BLOB', 'BIT', 'OPAQUE') AND JSON_UNQUOTE(gormflake_v) NOT LIKE 'base64:type15:%' OR `+
		`JSON_TYPE(gormflake_v) = 'TIME' AND HOUR(JSON_UNQUOTE(gormflake_v)) >= 32)`, "$c", db.MySQL.Quote(column))
}

// A document has the types of the cells and of the members, and counts how many of each have been passed.
type document struct {
	types  [2]map[int]string
	passed [2]int
	// quote writes a string.
	quote func(string) string
}

// jsonLiteral takes what readJSON gives, and returns SQL for the document that means the same on any connection.
func jsonLiteral(read string) string {
	inHex := func(text string) string { return fmt.Sprintf("_utf8mb4 X'%X'", text) }
	expression, text := jsonExpression([]byte(read), inHex)
	return cmp.Or(expression, inHex(string(text)))
}

// jsonExpression takes what readJSON gives. It returns "" if the text alone says all.
func jsonExpression(read []byte, quote func(string) string) (expression string, text []byte) {
	types, text, _ := bytes.Cut(read, []byte{'\n'})
	d := document{quote: quote}
	var root string
	if json.Unmarshal(types, &[]any{&root, &d.types[0], &d.types[1]}) != nil || root == "" && d.types[0] == nil && d.types[1] == nil {
		return "", text
	}
	if expression = d.expression(text, root); expression != "" && root != "" {
		expression = "CAST(" + expression + " AS JSON)"
	}
	return expression, text
}

// expression numbers the values as the server does: all those of an array or object, and then what is inside each.
func (d *document) expression(text []byte, kind string) string {
	which := strings.IndexByte("[{", text[0])
	if which < 0 {
		return scalarExpression(string(text), kind)
	}
	var keys []string
	var values []json.RawMessage
	decoder := json.NewDecoder(bytes.NewReader(text))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		if which == 1 {
			token, _ := decoder.Token() // Decode then fails too
			key, _ := token.(string)
			keys = append(keys, key)
		}
		values = append(values, nil)
		err = decoder.Decode(&values[len(values)-1])
	}
	if err != nil {
		return ""
	}
	first, plain := d.passed[which]+1, true
	d.passed[which] += len(values)
	parts := make([]string, len(values))
	for i, value := range values {
		parts[i] = d.expression(value, d.types[which][first+i])
		plain = plain && parts[i] == ""
	}
	if plain {
		return ""
	}
	for i, value := range values {
		if parts[i] == "" {
			parts[i] = "CAST(" + d.quote(string(value)) + " AS JSON)"
		}
		if which == 1 {
			parts[i] = d.quote(keys[i]) + "," + parts[i]
		}
	}
	return [2]string{"JSON_ARRAY(", "JSON_OBJECT("}[which] + strings.Join(parts, ",") + ")"
}

func scalarExpression(text, kind string) string {
	quoted := db.MySQLString(strings.Trim(text, `"`))
	n, _ := strconv.ParseFloat(text, 64)
	switch kind {
	case "":
		return ""
	case "INTEGER": // the parser makes small numbers signed, and large ones unsigned
		if n < 1<<31 {
			return ""
		}
		return "CAST(" + text + " AS SIGNED)"
	case "UNSIGNED INTEGER":
		if n >= 1<<32 {
			return ""
		}
		return "CAST(" + text + " AS UNSIGNED)"
	case "DOUBLE": // it reads up to 15 digits exactly
		if strings.Contains(text, "e") {
			return text
		} else if len(text) > 15 {
			return text + "e0"
		}
		return ""
	case "DECIMAL":
		if strings.Contains(text, ".") {
			return text
		}
		return "CAST(" + text + " AS DECIMAL(65))"
	case "DATE":
		return "CAST(" + quoted + " AS DATE)"
	case "DATETIME", "TIME":
		return "CAST(" + quoted + " AS " + kind + "(6))"
	case "TIMESTAMP": // only a column has this type
		return "(SELECT v FROM JSON_TABLE(JSON_QUOTE(" + quoted + "), '$' COLUMNS (v TIMESTAMP(6) PATH '$')) stamp)"
	case "BLOB":
		if encoded, ok := strings.CutPrefix(strings.Trim(text, `"`), "base64:type15:"); ok {
			return "FROM_BASE64(" + db.MySQLString(strings.ReplaceAll(encoded, `\n`, "")) + ")"
		}
	}
	// SQL cannot write it, and a comparison must take neither a string nor another such value for it.
	return fmt.Sprintf("NULLIF(X'%X', X'%[1]X')", text)
}
