package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

// A user's email is unique, and so is a page's site and path while it is not deleted. Plans are broadcast.
var featured = placement.NewTables([][]string{{"app"}},
	placement.Table{Name: "users", Key: placement.Column{Name: "id"}},
	placement.Table{Name: "pages", Key: placement.Column{Name: "id"}},
	placement.Table{Name: "plans", Broadcast: true},
).WithUnique(
	&placement.Unique{Table: "users", Index: "by_email", Claims: "emails", Columns: []schema.Column{{Name: "email", Nullable: true}}},
	&placement.Unique{Table: "pages", Claims: "paths", Columns: []schema.Column{{Name: "site"}, {Name: "path"}}, Nulls: []schema.Column{{Name: "deleted_at", Nullable: true}}},
)

// checkFeatured compares each text's summary with the wanted one. Of a final refusal, a part is wanted, after "refused: ".
func checkFeatured(t *testing.T, cases map[db.Dialect]map[string]string, summary func(*plan.Plan) string) {
	t.Helper()
	for d, texts := range cases {
		for text, want := range texts {
			p := plan.Make(sqlparse.Parse(d, text), featured, new(plan.Advice))
			if why, refused := strings.CutPrefix(want, "refused: "); refused {
				must.True(t, p.Final, "%s: a pin would let it pass", text)
				must.Be(t, p.Refusal, plan.ErrCannotEnforce, why)
				continue
			}
			must.True(t, p.Refusal == nil, "%s: %v", text, p.Refusal)
			must.Equal(t, text+": "+summary(p), text+": "+want)
		}
	}
}

func TestClaims(t *testing.T) {
	const (
		user = "INSERT INTO users (id, email) VALUES (1, 'a') "
		page = "INSERT INTO pages (id, site, path) VALUES (1, 2, 'a') "
	)
	checkFeatured(t, map[db.Dialect]map[string]string{
		mysql: {
			user + ", (2, NULL), (3, LOWER('B'))":                             "claims 2",
			"INSERT INTO users (id) VALUES (1)":                               "claims 0",
			"INSERT IGNORE INTO users (id, email) VALUES (1, 'a')":            "claims 1, skips",
			user + "ON DUPLICATE KEY UPDATE id = id":                          "claims 1, skips",
			user + "ON DUPLICATE KEY UPDATE id = IF(a, id, id), id = id":      "claims 1, skips",
			user + "ON DUPLICATE KEY UPDATE email = IF(a, email, email)":      "claims 1, skips",
			user + "ON DUPLICATE KEY UPDATE email = VALUES(email)":            "claims 1, overwrites",
			user + "ON DUPLICATE KEY UPDATE email = IF(a, email, 'b')":        "refused: another value",
			"INSERT INTO users (id, email) VALUES (1, UUID())":                "refused: would compute email",
			"INSERT INTO users (id, email) SELECT 1, 'a'":                     "refused: come from a query",
			"INSERT INTO pages (id, site) VALUES (1, 2)":                      "refused: leaves path to the column's default",
			"UPDATE users SET email = 'a' WHERE id = 1":                       "claims 1",
			"UPDATE users SET email = NULL WHERE id = 1":                      "",
			"UPDATE users SET email = email, age = 1 WHERE id = 1":            "",
			"UPDATE users SET email = IF(a, email, email) WHERE id = 1":       "",
			"UPDATE pages SET deleted_at = NOW() WHERE id = 1":                "",
			"UPDATE pages SET deleted_at = NULL WHERE id = 1":                 "claims 1",
			"UPDATE IGNORE users SET email = 'a' WHERE id = 1":                "refused: passes over a duplicate",
			"UPDATE users u JOIN plans p SET u.email = 'a' WHERE u.id = p.id": "refused: through a join",
			"LOAD DATA INFILE 'f' INTO TABLE users":                           "refused: does not read this kind",
		},
		postgres: {
			user + "ON CONFLICT (email) DO NOTHING":                                                     "claims 1, skips",
			user + "ON CONFLICT ON CONSTRAINT by_email DO NOTHING":                                      "claims 1, skips",
			user + "ON CONFLICT (id) DO NOTHING":                                                        "claims 1",
			user + "ON CONFLICT (id) DO UPDATE SET email = excluded.email WHERE CASE WHEN a THEN b END": "claims 1, overwrites",
			page + "ON CONFLICT (id) DO UPDATE SET path = excluded.path":                                "refused: only some of the index's columns",
			"UPDATE users SET (email, age) = ('a', 1) WHERE id = 1":                                     "refused: part of a row",
			"WITH w AS (UPDATE users SET email = 'a' WHERE id = 1 RETURNING id) SELECT * FROM w":        "refused: inside a WITH",
		},
	}, func(p *plan.Plan) (summary string) {
		for _, claim := range p.Claims {
			values := 0
			for _, row := range claim.Rows {
				if _, indexed := claim.Tuple(row, nil); indexed {
					values++
				}
			}
			summary += fmt.Sprint("claims ", values)
			if claim.Skips {
				summary += ", skips"
			}
			if claim.Overwrites {
				summary += ", overwrites"
			}
		}
		return summary
	})
}

func TestLookups(t *testing.T) {
	checkFeatured(t, map[db.Dialect]map[string]string{postgres: {
		"SELECT * FROM users u WHERE u.email = 'a' AND age > 1":                    `emails ("email" = 'a')`,
		"DELETE FROM users WHERE email IN ('a', 'b')":                              `emails ("email" IN ('a', 'b'))`,
		"SELECT * FROM users WHERE email = 'a' OR 'b' = email":                     `emails ("email" = 'a'); emails ('b' = "email")`,
		"SELECT * FROM users WHERE email = 'a' OR age = 1":                         "",
		"SELECT * FROM users WHERE email LIKE 'a'":                                 "",
		"SELECT * FROM users WHERE email = name":                                   "",
		"SELECT * FROM pages WHERE site = 1 AND path = 'a' AND deleted_at IS NULL": `paths ("site" = 1) AND ("path" = 'a')`,
		"SELECT * FROM pages WHERE site = 1 AND path = 'a'":                        "",
		"SELECT * FROM pages WHERE path = 'a' AND deleted_at IS NULL":              "",
	}}, func(p *plan.Plan) string {
		var asked []string
		for _, lookup := range p.Lookups {
			query, _ := p.ClaimsQuery(lookup, must.Get(p.Bind(nil))(t), false)
			_, condition, _ := strings.Cut(strings.TrimSuffix(query, db.NoLimit), "1 = 1 AND ")
			asked = append(asked, lookup.Index.Claims+" "+condition)
		}
		return strings.Join(asked, "; ")
	})
}
