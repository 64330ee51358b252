package migrations

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
)

// columnPattern matches table.column, perhaps with a database before it.
var columnPattern = strings.ReplaceAll(`\s*(?:N\.)?N\.N\s*`, "N", "(`(?:[^`]|``)+`|[^.=`\\s]+)")

var (
	columnSyntax    = regexp.MustCompile("^" + columnPattern + "$")
	referenceSyntax = regexp.MustCompile("^" + columnPattern + "=" + columnPattern + "$")
)

func parseReference(text, database string) (child, parent columnName, err error) {
	parts := referenceSyntax.FindStringSubmatch(text)
	if parts == nil {
		return child, parent, fmt.Errorf("migrations: the reference %q is not of the form child.column=parent.id", text)
	}
	return unquoteColumn(parts[1:4], database), unquoteColumn(parts[4:], database), nil
}

func parseColumn(text, database string) (columnName, error) {
	parts := columnSyntax.FindStringSubmatch(text)
	if parts == nil {
		return columnName{}, fmt.Errorf("migrations: the column %q is not of the form table.column", text)
	}
	return unquoteColumn(parts[1:], database), nil
}

// unquoteColumn takes the three groups of columnPattern.
func unquoteColumn(parts []string, database string) columnName {
	for i, part := range parts {
		if strings.HasPrefix(part, "`") {
			parts[i] = strings.ReplaceAll(part[1:len(part)-1], "``", "`")
		}
	}
	return columnName{schema.Name{Schema: cmp.Or(parts[0], database), Table: parts[1]}, parts[2]}
}

// confirmReferences collects the columns that the user has said hold a key, now or in an earlier run.
func (r surveyor) confirmReferences(ctx context.Context) (err error) {
	v := r.survey
	for _, n := range v.notes {
		if n.Reference != nil {
			v.confirmed = append(v.confirmed, *n.Reference)
		}
		if n.Column != nil {
			v.confirmedColumns = append(v.confirmedColumns, *n.Column)
		}
	}
	for _, text := range r.config.references {
		child, parent, _ := parseReference(text, v.database) // checked by the option
		reference := [2]columnName{child, parent}
		for i, name := range reference {
			if reference[i], err = r.resolve(ctx, name, "the reference "+text); err != nil {
				return err
			}
		}
		v.confirmed = append(v.confirmed, reference)
	}
	columns, err := r.resolveColumns(ctx, r.config.columns, "the column ")
	v.confirmedColumns = append(v.confirmedColumns, columns...)
	return err
}

// resolveColumns is resolve for the texts of an option. An error puts what before the text.
func (r surveyor) resolveColumns(ctx context.Context, texts []string, what string) (names []columnName, err error) {
	for _, text := range texts {
		name, _ := parseColumn(text, r.survey.database) // checked by the option
		if name, err = r.resolve(ctx, name, what+text); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// resolve returns a column's name in the server's spelling.
func (r surveyor) resolve(ctx context.Context, name columnName, given string) (columnName, error) {
	if err := r.load(ctx, name.Name); err != nil {
		return name, err
	}
	c := r.survey.column(name)
	if c == nil {
		return name, fmt.Errorf("%s names %s, which does not exist", given, name.sql())
	}
	return nameOf(c), nil
}

// unusedReferences returns a blocker for each given reference that leads from none of the keys.
func (v *survey) unusedReferences(references []string) (blockers []string) {
	for _, text := range references {
		_, parent, _ := parseReference(text, v.database)
		if v.reasons[v.column(parent)] == "" {
			blockers = append(blockers, "the reference "+text+" is to a column that is not being migrated: the key goes on the right")
		}
	}
	return blockers
}
