package upsert

import (
	"fmt"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// KeyColumns returns the columns of a unique key, with "" for an expression.
func KeyColumns(key schema.Index) []string {
	names := make([]string, len(key.Parts))
	for i, part := range key.Parts {
		names[i] = part.Column
	}
	return names
}

// assumedKey returns a key that the application vouches for, where the database shows none.
func assumedKey(columns []string, primary bool) schema.Index {
	key := schema.Index{Primary: primary}
	for _, column := range columns {
		key.Parts = append(key.Parts, schema.Part{Column: column})
	}
	return key
}

// writeMatch writes the condition for the rows that can conflict with these values of a key's columns.
func (m *matcher) writeMatch(query *gorm.Statement, key schema.Index, values map[string]any) {
	const placeholder = "\x00" // which no type or column has in its name
	d := m.table.Dialect
	query.SQL.WriteString("1 = 1")
	for i, part := range key.Parts {
		if part.Column == "" {
			continue
		}
		value, known := values[part.Column]
		stored, sent := d.Quote(part.Column), placeholder
		if !known {
			query.SQL.WriteString(" AND " + stored + " IS NOT NULL")
			continue
		}
		// A driver may send bytes for a text in such a way that MySQL would cut it by bytes.
		_, isBytes := value.([]byte)
		if c := m.keyed.Column(part.Column); c != nil && (!isBytes || d != db.MySQL || c.Collation == "") {
			sent = c.AsStored(d, sent)
		}
		if part.Prefix > 0 {
			stored, sent = fmt.Sprintf("LEFT(%s, %d)", stored, part.Prefix), fmt.Sprintf("LEFT(%s, %d)", sent, part.Prefix)
		} else if d == db.SQLite && !key.Primary && i < len(key.Collations) && key.Collations[i] != "" {
			sent += " COLLATE " + d.Quote(key.Collations[i])
		}
		before, after, _ := strings.Cut(sent, placeholder)
		query.SQL.WriteString(" AND " + stored + " = " + before)
		query.AddVar(query, value)
		query.SQL.WriteString(after)
	}
	if key.Condition != "" {
		query.SQL.WriteString(" AND (" + key.Condition + "\n)")
	}
}
