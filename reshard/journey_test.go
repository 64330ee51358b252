package reshard_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
)

func TestSakilaFromAutoIncrementToFourDatabases(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.MySQLs, func(s *site) {
		s.database("home").LoadSample(s, "sakila", "sakila-schema.sql", "sakila-data.sql")
		tables := []shardsql.Table{{Name: "customer", Key: "customer_id"}, {Name: "rental", Key: "customer_id", ID: "rental_id"}, {Name: "payment", Key: "customer_id", ID: "payment_id"}}
		migrator := must.Get(migrations.New(s.pool("home"), migrations.WithTables("customer", "rental", "payment"), migrations.WithBlockingCopy()))(s)
		for _, step := range []migrations.Step{migrations.Widen, migrations.Switch} {
			must.Get(migrator.Run(s.Context(), step))(s)
		}
		s.app = s.start(shardsql.WithTables(tables...))
		ids := must.Get(snowflake.New(1))(s)
		rent := func() {
			customer := must.Get(ids.Next())(s)
			s.do("INSERT INTO customer (customer_id, store_id, first_name, last_name, address_id, create_date) VALUES (%d, 1, 'A', 'B', 1, NOW())", customer)
			s.do("INSERT INTO rental (rental_id, customer_id, rental_date, inventory_id, staff_id) VALUES (%d, %d, NOW(), 1, 1)", must.Get(ids.NextIn(shard.Slot(customer)))(s), customer)
		}
		rent()
		must.Contain(s, s.findings("home", "a,b,c,d"), "!foreign key payment.fk_payment_rental", "!foreign key rental.fk_rental_inventory", "view customer_list", "routine get_customer_balance", "old IDs rental")

		s.copy("home", "a,b,c,d", reshard.WithCrossingForeignKeysDropped(), at("copying", rent))
		rent()
		// The server's own checksum is a sum over the rows, so those of the shards add up to it.
		checksums := func(names string) (sums [3]uint32) {
			for _, name := range split(names) {
				for i, table := range tables {
					var sum uint32
					must.OK(s, s.pool(name).QueryRow("CHECKSUM TABLE "+table.Name).Scan(new(string), &sum))
					sums[i] += sum
				}
			}
			return sums
		}
		before := checksums("home")
		must.OK(s, s.trySwitch())
		must.Get(s.mover().Finish(s.Context()))(s)
		must.Equal(s, checksums("a,b,c,d"), before)
		must.Equal(s, testdb.Value[int](s, s.pool("a"), "SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND extra LIKE '%auto_increment%'"), 0)
		must.Equal(s, s.verify(), map[string]int64{"customer": 599 + 3, "rental": 16044 + 3, "payment": int64(s.count("payment"))})

		rent()
		must.Equal(s, testdb.Value[string](s, s.app, "SELECT c.last_name FROM rental r JOIN customer c ON c.customer_id = r.customer_id WHERE r.rental_id = 1"), "HUNTER")
		must.Equal(s, testdb.Value[int](s, s.app, "SELECT COUNT(*) FROM film"), 1000)

		// The home can still be backed up, once the views that the plan has named are gone.
		s.exec("home", "DROP VIEW customer_list, sales_by_store, sales_by_film_category")
		restored := s.database("restored")
		restored.Load(s, must.Get(s.database("home").Dumper(s).Output())(s), restored.Schema)
		must.Fail(s, must.Err(s.pool("restored").Exec("SELECT COUNT(*) FROM customer")), "this table has moved")
	})
}
