package migrations_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/migrations"
)

// rowsUpTo returns a table of the numbers from 1 to n, in the column i. It works for up to a million.
func rowsUpTo(n int) string {
	const thousand = "WITH RECURSIVE n AS (SELECT 0 i UNION ALL SELECT i + 1 FROM n WHERE i < 999) "
	return fmt.Sprintf("(%sSELECT a.i * 1000 + b.i + 1 i FROM n a, n b WHERE a.i <= %d AND a.i * 1000 + b.i < %d) numbers", thousand, n/1000, n)
}

// loadDesk makes a schema with a table prefix and no foreign keys.
func (s *site) loadDesk() {
	const key = " (id INT AUTO_INCREMENT PRIMARY KEY"
	s.exec("CREATE TABLE app_users"+key+")", "CREATE TABLE app_nodes"+key+", pid INT)", "CREATE TABLE app_invoices"+key+")",
		"CREATE TABLE app_order_statuses"+key+")", "CREATE TABLE app_task_statuses"+key+")",
		"CREATE TABLE app_orders"+key+", user_id INT, status_id TINYINT, author_id INT, created_by INT, bill INT, KEY (bill), "+
			"quantity INT, paid INT, max_users INT, placed INT, KEY (placed), stripe_id VARCHAR(12), legacy_id INT, settles INT)",
		"CREATE TABLE app_moves (old_node INT, new_node INT, idUser INT, sort INT, KEY (sort))",
		"CREATE TABLE app_activity (subject_type VARCHAR(30), subject_id INT UNSIGNED, weight_user_id DOUBLE)",
		"INSERT INTO app_users SELECT i FROM "+rowsUpTo(60), "INSERT INTO app_nodes (id) SELECT i FROM "+rowsUpTo(9),
		"INSERT INTO app_invoices SELECT 5000 + 7 * i FROM "+rowsUpTo(300),
		"INSERT INTO app_orders SELECT i, 1 + i % 60, 1, 2, 3, 5000 + 7 * i, 1 + i % 4, 1, 5, 1700000000 + i, 'ch_1', 900000 + i, 5007 + 7 * i FROM "+rowsUpTo(250),
		"INSERT INTO app_moves VALUES (1, 2, 3, 1)")
}

func references(p *migrations.Plan) (references []string) {
	for _, suspect := range p.Suspects {
		references = append(references, suspect.Reference)
	}
	return references
}

func TestUndeclaredReferencesAreGuessed(t *testing.T) {
	eachServer(t, func(s *site) {
		s.loadDesk()
		must.Equal(s, references(s.plan(migrations.Widen)), []string{
			"app_activity.weight_user_id=app_users.id",
			"app_moves.old_node=app_nodes.id", "app_moves.new_node=app_nodes.id", "app_moves.idUser=app_users.id",
			"app_nodes.pid=app_nodes.id",
			"app_orders.user_id=app_users.id", "app_orders.status_id=app_order_statuses.id",
			"app_orders.author_id=app_users.id", "app_orders.created_by=app_users.id", "app_orders.bill=app_invoices.id",
		})
	})
}

func TestSamplingIsBounded(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE big (id INT AUTO_INCREMENT PRIMARY KEY, previous_id INT, rare_id INT)",
			"INSERT INTO big SELECT i, i - 1, NULL FROM "+rowsUpTo(1_000_000),
			"CREATE TABLE keyless (other_id INT) ENGINE=MyISAM", "INSERT INTO keyless SELECT id FROM big LIMIT 20000")
		// Each of the plan's queries is framed by its session's own count of the rows that it has read.
		var sampling, total int
		db := s.meteredPool(func(query string, rows int) {
			if strings.Contains(query, "`big`") || strings.Contains(query, "`keyless`") {
				total += rows
			}
			if strings.Contains(query, "`previous_id`") {
				sampling += rows
			}
		})
		plan := must.Get(must.Get(migrations.New(db))(s).Plan(s.Context(), migrations.Widen, migrations.Switch, migrations.Finish))(s)[0]
		must.Equal(s, references(plan), []string{"big.previous_id=big.id", "keyless.other_id=big.id"})
		s.Logf("the plan read %d rows, %d of them in the sample of big", total, sampling)
		must.True(s, sampling >= 100 && total < 1000, "the plan read %d rows, %d of them in the sample of big", total, sampling)
	})
}

func TestPrimaryKeyThatHoldsAKeyIsAParent(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY)",
			"CREATE TABLE profiles (user_id INT PRIMARY KEY, FOREIGN KEY (user_id) REFERENCES users (id))",
			"CREATE TABLE photos (profile_id INT, KEY (profile_id), user_id INT)",
			"CREATE TABLE wallets (user_id INT PRIMARY KEY)", "CREATE TABLE payments (wallet_id INT)")
		must.Equal(s, references(s.plan(migrations.Widen)), []string{"photos.profile_id=profiles.user_id", "photos.user_id=users.id", "wallets.user_id=users.id"})
		must.Be(s, s.try(migrations.All), migrations.ErrBlocked, "photos.profile_id=profiles.user_id")

		s.run(migrations.All, migrations.WithAcceptedGuesses())
		s.exec(fmt.Sprint("INSERT IGNORE INTO photos (profile_id) SELECT ", aSnowflake), fmt.Sprint("INSERT IGNORE INTO payments SELECT ", aSnowflake))
		must.Equal(s, s.rows("SELECT profile_id, wallet_id FROM photos, payments"), []string{fmt.Sprint(aSnowflake, " | ", aSnowflake)})
	})
}
