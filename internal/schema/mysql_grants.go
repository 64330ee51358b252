package schema

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// Grants are a MySQL account's privileges, with those of its active roles.
type Grants []grant

type grant struct {
	privileges []string
	database   *regexp.Regexp // nil for all
	table      string         // "" for all
}

const grantName = "\\*|`(?:[^`]|``)*`"

var grantSyntax = regexp.MustCompile(`(?s)^GRANT (.*?) ON (` + grantName + `)\.(` + grantName + `) TO `)

// ReadGrants returns the privileges of the connection's account.
func ReadGrants(ctx context.Context, conn db.Querier) (Grants, error) {
	var grants Grants
	err := db.EachText(ctx, conn, func(row []string) { grants = grants.With(row[0]) }, "SHOW GRANTS")
	if err != nil {
		return nil, fmt.Errorf("reading the account's privileges: %w", err)
	}
	return grants, nil
}

// With adds one line of SHOW GRANTS.
func (g Grants) With(line string) Grants {
	parts := grantSyntax.FindStringSubmatch(strings.ToValidUTF8(line, "?"))
	if parts == nil {
		return g
	}
	unquote := func(name string) string { return strings.ReplaceAll(name[1:len(name)-1], "``", "`") }
	next := grant{privileges: strings.Split(strings.ReplaceAll(parts[1], ", ", ","), ",")}
	if parts[3] != "*" {
		next.table = unquote(parts[3])
	}
	if parts[2] != "*" {
		pattern := regexp.QuoteMeta(unquote(parts[2]))
		if next.table == "" { // only a database's grant is a pattern
			pattern = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*").Replace(pattern)
		}
		next.database = regexp.MustCompile("^" + pattern + "$")
	}
	return append(g, next)
}

// Allow reports whether the account has a privilege on a table, on a whole database if the name has no
// table, or on the server if the name is zero.
func (g Grants) Allow(privilege string, on Name) bool {
	return slices.ContainsFunc(g, func(one grant) bool {
		return (slices.Contains(one.privileges, privilege) || slices.Contains(one.privileges, "ALL PRIVILEGES")) &&
			(one.database == nil || on.Schema != "" && one.database.MatchString(on.Schema)) && (one.table == "" || one.table == on.Table)
	})
}

// AllowAnyDefiner reports whether the account may create a trigger for another.
func (g Grants) AllowAnyDefiner() bool {
	return slices.ContainsFunc([]string{"SUPER", "SET_USER_ID", "SET_ANY_DEFINER", "SET USER"}, func(privilege string) bool { return g.Allow(privilege, Name{}) })
}

// AllowLoggedTriggers reports whether it may create one while the binary log is on, and the server does not trust their creators.
func (g Grants) AllowLoggedTriggers(mariaDB bool) bool {
	return g.Allow("SUPER", Name{}) || !mariaDB && g.Allow("SET_USER_ID", Name{})
}
