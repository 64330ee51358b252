package plan_test

import (
	"fmt"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/plan"
)

func TestBroadcastWrites(t *testing.T) {
	const (
		insert = "INSERT INTO plans (id, name) VALUES (2, 'a'), (1, 'b') "
		guard  = "id = IF(CASE WHEN id = VALUES(id) THEN 1 ELSE 0 END, id, id)"
	)
	checkFeatured(t, map[db.Dialect]map[string]string{
		mysql: {
			"SELECT * FROM plans": "no write",
			"UPDATE users u JOIN plans p ON p.id = u.plan_id SET u.age = 1 WHERE u.id = 1": "no write",

			insert:                                  "keys [1 2], inserts",
			"INSERT INTO plans (name) VALUES ('a')": "keys [], inserts",
			insert + "ON DUPLICATE KEY UPDATE id = id":                               "keys [1 2], inserts, skips",
			insert + "ON DUPLICATE KEY UPDATE " + guard + ", " + guard + ", id = id": "keys [1 2], inserts, skips",
			insert + "ON DUPLICATE KEY UPDATE " + guard + ", name = VALUES(name)":    "keys [], inserts",
			insert + "ON DUPLICATE KEY UPDATE id = IF(a, id, 3)":                     "keys [], inserts",
			insert + "ON DUPLICATE KEY UPDATE id = app.if(a, id, id)":                "keys [], inserts",
			"REPLACE INTO plans (id) VALUES (1)":                                     "keys [], inserts",

			"UPDATE plans SET name = 'a' WHERE id IN (3, 1, 3)": "keys [1 3]",
			"UPDATE plans SET id = 2 WHERE id = 1":              "keys []",
			"UPDATE plans SET name = 'a' WHERE id = 1 OR a":     "keys []",
			"DELETE FROM plans WHERE id = 1":                    "keys [1], deletes, just those",
			"DELETE FROM plans WHERE id = 1 AND a":              "keys [1], deletes",
			"DELETE FROM plans WHERE id IN (1, 2) LIMIT 1":      "keys [1 2], deletes",
			"DELETE FROM plans WHERE id IN (1, a)":              "keys [], deletes",

			"DELETE FROM plans WHERE id IN (SELECT plan_id FROM users WHERE id = 1)": "refused: also uses the sharded table users",
			"UPDATE users u JOIN plans p SET age = 1 WHERE u.id = 1":                 "refused: one table at a time",
			"SELECT 1; DELETE FROM plans":                                            "refused: several statements",
		},
		postgres: {
			insert + "ON CONFLICT DO NOTHING": "keys [1 2], inserts, skips",
			insert + "ON CONFLICT (id) DO UPDATE SET name = excluded.name WHERE CASE WHEN a THEN b END": "keys [], inserts",
			"WITH w AS (DELETE FROM plans RETURNING id) SELECT * FROM w":                                "refused: inside a WITH",
		},
		sqlite: {
			"INSERT OR IGNORE INTO plans (rowid) VALUES (1)": "keys [1], inserts, skips",
			"UPDATE plans SET rowid = 2 WHERE id = 1":        "keys []",
		},
	}, func(p *plan.Plan) string {
		if p.Copies == nil {
			return "no write"
		}
		change := p.ChangeTo("id", nil)
		summary := fmt.Sprint("keys ", change.Keys)
		for i, holds := range []bool{change.Inserts, change.Skips, change.Deletes, change.DeletesKeys} {
			if holds {
				summary += []string{", inserts", ", skips", ", deletes", ", just those"}[i]
			}
		}
		return summary
	})
}
