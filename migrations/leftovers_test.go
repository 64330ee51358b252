package migrations_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/migrations"
)

func leftovers(found []migrations.Leftover) (lines []string) {
	for _, l := range found {
		lines = append(lines, fmt.Sprintf("%s: %s (%v)", l.Column, l.Reason, l.Likely))
	}
	return lines
}

func TestEveryOtherIDLikeColumnIsListed(t *testing.T) {
	eachServer(t, func(s *site) {
		s.loadDesk()
		must.Equal(s, leftovers(s.plan(migrations.Widen).Leftovers), []string{
			"app_activity.subject_id: beside subject_type, so it may refer to any table (true)",
			"app_moves.sort: an indexed integer (false)",
			"app_orders.stripe_id: named like an ID, but not all its values are whole numbers (false)",
			"app_orders.legacy_id: named like an ID (false)",
			"app_orders.settles: its values are also in app_invoices.id (false)",
		})
		nodes := s.plan(migrations.Widen, migrations.WithTables("app_nodes"))
		must.Equal(s, len(nodes.Suspects), 3)
		must.Contain(s, strings.Join(leftovers(nodes.Leftovers), "\n"), "app_orders.user_id: named after app_users.id, which is not being migrated")
	})
}

func TestGuessesAreAcceptedInBulk(t *testing.T) {
	eachServer(t, func(s *site) {
		s.loadDesk()
		// The run is stopped once the journal is written, and continued without the options.
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		stop := migrations.WithProgress(func(p migrations.Progress) {
			if p.Done == 1 {
				cancel()
			}
		})
		must.Be(s, must.Err(s.migrator(stop, migrations.WithAcceptedGuesses(), migrations.WithColumns("app_orders.`settles`")).Run(ctx, migrations.Widen)), context.Canceled)
		s.run(migrations.Widen)

		must.Equal(s, s.rows("SELECT column_name FROM information_schema.columns WHERE table_schema = ? AND table_name LIKE 'app%' AND data_type NOT IN ('bigint', 'varchar') ORDER BY 1", s.Schema),
			[]string{"legacy_id", "max_users", "paid", "placed", "quantity", "sort", "weight_user_id"})
		plan := s.plan(migrations.Switch)
		must.Equal(s, fmt.Sprint(len(plan.Leftovers), plan.Suspects), "3 [{app_activity.weight_user_id=app_users.id double by its name}]")
		must.Be(s, s.try(migrations.Switch), migrations.ErrBlocked, "weight_user_id is double", "change its type by hand")
		must.Equal(s, len(s.run(migrations.Switch, migrations.WithDismissed("app_activity.weight_user_id")).Leftovers), 3)

		must.Fail(s, s.try(migrations.Widen, migrations.WithColumns("app_orders.nothing")), "`nothing`, which does not exist")
		must.Fail(s, must.Err(migrations.New(s.db, migrations.WithColumns("a.b=c.d"))), "table.column")
	})
}

func TestTableThatCannotBeSampledIsJudgedByName(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE audit (user_id INT, batch_id INT)")
		account := s.Account(s, "INSERT")
		s.exec("GRANT SELECT ON users TO " + must.Get(mysql.ParseDSN(account.DSN))(s).User + "@'127.0.0.1'")
		plan := (&site{T: s.T, db: account.Open(s)}).plan(migrations.Widen)
		must.Equal(s, append(references(plan), leftovers(plan.Leftovers)...), []string{"audit.user_id=users.id", "audit.batch_id: named like an ID (false)"})
	})
}

func TestPartOfANameIsEnoughToBeListed(t *testing.T) {
	eachServer(t, func(s *site) {
		integers := strings.Fields("assigned_to merged_into duplicate_of createdby user_id_from user_created ticket_no idticket customer last_poster object_pk next_step commentable")
		s.exec("CREATE TABLE hd_users (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE hd_priorities (id TINYINT AUTO_INCREMENT PRIMARY KEY)",
			"CREATE TABLE hd_tickets (id INT AUTO_INCREMENT PRIMARY KEY, "+strings.Join(integers, " INT, ")+" INT, priority TINYINT, assignee VARCHAR(11), "+
				"commentable_type VARCHAR(9), ticket_count INT, user_name VARCHAR(11), ticket_price DECIMAL(8, 2), is_user TINYINT, owner VARCHAR(11))",
			"CREATE TABLE hd_profiles (user_id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO hd_tickets (owner) VALUES ('ann')")
		plan := s.plan(migrations.Widen, migrations.WithTables("hd_users", "hd_priorities", "hd_tickets"))
		var listed []string
		for _, l := range plan.Leftovers {
			listed = append(listed, strings.TrimPrefix(l.Column, "hd_tickets."))
		}
		must.Equal(s, listed, slices.Concat([]string{"hd_profiles.user_id"}, integers, []string{"priority", "assignee"}))
		must.Equal(s, len(plan.Suspects), 0)
	})
}
