package auditor

import (
	"slices"
	"strings"

	"github.com/jinzhu/inflection"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/internal/verify"
)

// judgeWidths looks at the columns that get snowflakes: by the models, by their fields' types, or by their names.
func (a *auditor) judgeWidths(s subject) {
	d, highest := a.home.Dialect, a.Catalog.Source.Highest()
	for _, c := range s.table.Columns {
		if d.Capacity(strings.ToLower(c.Type)) >= highest.Int64() {
			continue
		}
		name, problem := s.name+"."+c.Name, "it is "+c.Type+", which is too small for the IDs that it gets"
		f := s.plan.Schema.FieldsByDBName[c.Name]
		if remedy := a.Catalog.Widening(catalog.Table{Handle: schema.Handle{Dialect: d, Name: s.name, Quoted: d.QuoteTable(s.name)}}, s.plan, c.Name); remedy != "" {
			a.find("column", name, problem, strings.ToUpper(remedy[:1])+remedy[1:])
		} else if f != nil && a.Plans.ParentKey(s.plan.Schema, f) != nil || c.Counter {
			continue // it holds the numbers of a counter, or of another source
		} else if f != nil && model.IsID(f) && !s.plan.Fills(f) || slices.ContainsFunc(a.subjects, func(parent subject) bool { return parent.isNamedBy(*c) }) {
			a.find("column", name, "it is "+c.Type+", and seems to hold IDs, for which that is too small", "Make it a BIGINT")
		}
	}
}

// isNamedBy reports whether a column has the usual name for a reference to the subject's snowflakes.
func (s subject) isNamedBy(c schema.Column) bool {
	key := s.plan.SnowflakeKey()
	return key != nil && c.IsInteger() && strings.EqualFold(c.Name, inflection.Singular(s.name)+"_"+key.DBName)
}

func (a *auditor) judgeCounters(s subject) {
	d, schema := a.home.Dialect, s.plan.Schema
	for _, c := range s.table.Columns {
		f, name := schema.FieldsByDBName[c.Name], s.name+"."+c.Name
		isRowID := d == db.SQLite && c.Kind() == "integer"
		switch {
		case c.Counter && s.plan.Fills(f) && d == db.MySQL:
			a.find("counter", name, "it still has AUTO_INCREMENT, so the plugin has to leave its IDs to the database, or limit its inserts to stay clear of that",
				"Take the counter off: gormflake migrate plan --dsn DSN --table "+shell.Word(s.name)+" shows how")
		case c.Counter && s.placement != nil:
			if found, counted := verify.Counter(s.placement, *c); counted {
				a.add(found)
			}
		case c.Counter, c.Defaulted, isRowID, f == nil, s.plan.Fills(f), a.Plans.ParentKey(schema, f) != nil:
		case f == schema.PrioritizedPrimaryField && f.AutoIncrement:
			a.find("model", name, "the model leaves it to a counter that the table does not have, so a new row gets the ID 0, or is refused",
				`Make the field a sqltype.ID, or tag it gormflake:"auto"`)
		}
	}
}
