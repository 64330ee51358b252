package catalog

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// A UniqueKey is a primary key or a unique index.
type UniqueKey struct {
	Name    string
	Primary bool

	dialect db.Dialect
	parts   []keyPart
	where   string // the condition of a partial index
}

type keyPart struct {
	schema.Part
	collation string // SQLite's
	// before and after go around a value, to make of it what the column would store.
	before, after string
	isText        bool // on MySQL
}

// UniqueKeys reads the table's primary key and unique indexes. For WriteMatch, take them from a Cache.
func (t Table) UniqueKeys(ctx context.Context) (keys []UniqueKey, err error) {
	indexes, err := t.handle().UniqueKeys(ctx)
	if err != nil {
		return nil, err
	}
	for _, index := range indexes {
		key := UniqueKey{Name: cmp.Or(index.Written, index.Name), Primary: index.Primary, dialect: t.Dialect, where: index.Condition}
		for i, part := range index.Parts {
			key.parts = append(key.parts, keyPart{Part: part})
			if t.Dialect == db.SQLite && !index.Primary {
				key.parts[i].collation = index.Collations[i]
			}
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// learnTypes has a key compare values as its columns store them.
func (k UniqueKey) learnTypes(columns []*schema.Column) {
	const value = "\x00" // which no type has in its name
	for i := range k.parts {
		part := &k.parts[i]
		if c := (&schema.Table{Columns: columns}).Column(part.Column); c != nil {
			part.before, part.after, _ = strings.Cut(c.AsStored(k.dialect, value), value)
			part.isText = k.dialect == db.MySQL && c.Collation != ""
		}
	}
}

// AssumedKey returns a key that the application vouches for, where the database shows none.
func (t Table) AssumedKey(columns []string, primary bool) UniqueKey {
	key := UniqueKey{Primary: primary, dialect: t.Dialect}
	for _, column := range columns {
		key.parts = append(key.parts, keyPart{Part: schema.Part{Column: column}})
	}
	return key
}

// Names returns the key's columns, with "" for an expression.
func (k UniqueKey) Names() []string {
	names := make([]string, len(k.parts))
	for i, part := range k.parts {
		names[i] = part.Column
	}
	return names
}

// WriteMatch writes the condition for the rows that can conflict with these values of the key's columns.
func (k UniqueKey) WriteMatch(query *gorm.Statement, values map[string]any) {
	query.SQL.WriteString("1 = 1")
	for _, part := range k.parts {
		value, known := values[part.Column]
		if _, isBytes := value.([]byte); isBytes && part.isText { // a driver may send them so that the server would cut by bytes
			part.before, part.after = "", ""
		}
		column := k.dialect.Quote(part.Column)
		before, after := column+" = "+part.before, part.after
		switch {
		case part.Column == "":
			continue
		case !known:
			query.SQL.WriteString(" AND " + column + " IS NOT NULL")
			continue
		case part.Prefix > 0:
			length := fmt.Sprintf(", %d)", part.Prefix)
			before, after = "LEFT("+column+length+" = LEFT("+part.before, after+length
		case part.collation != "":
			after = " COLLATE " + k.dialect.Quote(part.collation)
		}
		query.SQL.WriteString(" AND " + before)
		query.AddVar(query, value)
		query.SQL.WriteString(after)
	}
	if k.where != "" {
		query.SQL.WriteString(" AND (" + k.where + "\n)")
	}
}
