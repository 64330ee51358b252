package shardtest

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

const defaultOperations = 1500

var (
	seed       = flag.Uint64("seed", 1, "the differential test's seed")
	operations = flag.Int("operations", defaultOperations, "how many operations each differential test runs")
)

func refused(err error) bool {
	return errors.Is(err, gormflake.ErrNoShardKey) || errors.Is(err, gormflake.ErrCannotMerge) || errors.Is(err, gormflake.ErrWrongShard)
}

func TestFourShardsAnswerAsOneDatabaseDoes(t *testing.T) {
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		for i, config := range []gorm.Config{{}, {PrepareStmt: true}, {SkipDefaultTransaction: true}, {PrepareStmt: server == testdb.MySQL}} {
			mode := []string{"plain", "prepared", "no transaction", "shardsql"}[i]
			t.Run(mode, func(t *testing.T) {
				if usual := map[testdb.Server][]int{testdb.SQLite: {2}, testdb.MySQL: {0, 3}, testdb.Postgres: {1, 3}}; !slices.Contains(usual[server], i) {
					testdb.Soak(t)
				} else if server != testdb.Postgres {
					testdb.Long(t)
				}
				t.Parallel()
				config.DisableForeignKeyConstraintWhenMigrating, config.PrepareStmtMaxSize = true, 50
				config.NowFunc = func() time.Time { return time.Unix(1e9, 0).UTC() }
				c := newCluster(t, server, setup{config: config, homeIsShard0: i == 1})
				if mode == "shardsql" {
					c = c.throughSQL(config)
				}
				single := gormtest.Open(t, server.New(t), config)
				must.OK(t, single.AutoMigrate(models...))
				differ(c, single, &generator{Rand: rand.New(rand.NewPCG(*seed, uint64(i))), server: server}, loadPins(t, single.Name()+" "+mode))
			})
		}
	})
}

func differ(c *cluster, single *gorm.DB, g *generator, pins *pins) {
	for i := range sqltype.ID(ids) { // orders from before a migration, in any slot
		user := g.userID()
		for _, pool := range []gorm.ConnPool{c.direct[user%4], single.ConnPool} {
			must.Get(pool.ExecContext(c.Context(), fmt.Sprintf("INSERT INTO orders (id, user_id, name, age) VALUES (%d, %d, 'a', %d)", i+1, user, i%5)))(c)
		}
	}
	for i := 0; len(c.db.Plugins) == 0 && i < ids; i += 1 + i%2 { // shardsql refuses the upserts that fill the tables otherwise
		for _, db := range []*gorm.DB{c.db, single} {
			user := base + sqltype.ID(i)
			must.OK(c, errors.Join(db.Create(&User{ID: user, Name: "b", Age: i % 5}).Error, db.Create(&Order{ID: user + 128, UserID: user, Name: "c"}).Error))
		}
	}
	answered, withRows := 0, 0
	for i := range *operations {
		run, writes := g.operation()
		sharded, single := c.db, single
		undone := writes && pins.rollsBack(i)
		if undone {
			sharded, single = sharded.Begin(), single.Begin()
		}
		got, err := run(sharded)
		pins.note(i, !refused(err))
		must.True(c, !refused(err) || !pins.mustAnswer(i), "operation %d was answered before: %s\n%v", i, g.log, err)
		if !refused(err) {
			want, wantErr := run(single)
			must.True(c, (err == nil) == (wantErr == nil) && (err != nil || got == want), "operation %d: %s\ngot  %s, %v\nwant %s, %v", i, g.log, got, err, want, wantErr)
			answered++
			if err == nil && got != "[]" && got != "0" {
				withRows++
			}
		}
		// After an error of its own, a transaction may be good for nothing but a rollback.
		if writes && (!undone || err == nil || refused(err)) {
			got, want := contents(c, func() *gorm.DB { return allShards(sharded) }), contents(c, func() *gorm.DB { return single })
			must.True(c, got == want, "after operation %d (%v): %s\ngot  %s\nwant %s", i, err, g.log, got, want)
		}
		if undone {
			must.OK(c, errors.Join(sharded.Rollback().Error, single.Rollback().Error))
		}
	}
	pins.save(c.T)
	c.inPlace("users", "id")
	c.inPlace("orders", "user_id")
	c.Logf("%d of %d answered, %d of them with rows", answered, *operations, withRows)
	enough := *operations / 4
	if len(c.db.Plugins) == 0 { // without those upserts, deleted rows seldom come back
		enough = *operations / 6
	}
	must.True(c, answered > *operations/2 && withRows > enough, "too few answers to prove anything")
}

func contents(t must.T, db func() *gorm.DB) string {
	return must.Get(asMaps(db().Table("users").Order("id").Select("id", "name", "age", "deleted_at IS NULL AS live")))(t) +
		must.Get(asMaps(db().Table("orders").Order("id").Select("id", "user_id", "name", "age")))(t)
}

func asMaps(tx *gorm.DB) (string, error) {
	var rows []map[string]any
	err := tx.Find(&rows).Error
	text, _ := json.Marshal(append([]map[string]any{}, rows...))
	return string(text), err
}

// ids is how many IDs of each kind the operations choose from, so that they often meet.
const ids = 24

// A generator makes random operations, each of which can be run on two databases.
type generator struct {
	*rand.Rand
	server testdb.Server
	log    []string
	orders bool // the operation is on orders, not users
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) userID() sqltype.ID { return base + sqltype.ID(g.IntN(ids)) }

func (g *generator) orderID() sqltype.ID {
	if g.IntN(3) == 0 {
		return sqltype.ID(1 + g.IntN(ids))
	}
	return g.userID() + 128*sqltype.ID(1+g.IntN(2))
}

// key returns a key column and a function that makes its values.
func (g *generator) key() (string, func() sqltype.ID) {
	if !g.orders {
		return "id", g.userID
	}
	if g.IntN(2) == 0 {
		return "user_id", g.userID
	}
	return "id", g.orderID
}

func (g *generator) table() string { return map[bool]string{false: "users", true: "orders"}[g.orders] }

func (g *generator) model(id sqltype.ID) func() any {
	if g.orders {
		return func() any { return &Order{ID: id} }
	}
	return func() any { return &User{ID: id} }
}

// fragment returns raw SQL, with operators spelt in the ways that GORM leaves without parentheses.
func (g *generator) fragment(depth int) (string, []any) {
	column, value := g.key()
	if depth > 0 && g.IntN(2) == 0 {
		a, argsA := g.fragment(depth - 1)
		b, argsB := g.fragment(depth - 1)
		forms := []string{"%s AND %s", "%s and %s", "%s OR %s", "%s\nOR %s", "%s OR(%s)", "(%s) AND (%s)", "NOT (%s) AND %s", "%s AND NOT %s", "%s/**/or/**/%s",
			"CASE WHEN %s AND %s THEN 0 ELSE 1 END = 1", "(%s AND %s) IS NOT TRUE", "%s -- AND\nOR %s"}
		if g.server.IsMySQL() {
			forms = append(forms, "%s XOR %s", "%s || %s", "%s && %s", "%s # AND\nOR %s", "%s /*! OR */ %s")
		}
		return fmt.Sprintf(pick(g, forms...), a, b), append(argsA, argsB...)
	}
	switch g.IntN(14) {
	case 0, 1, 2:
		return pick(g, column, g.table()+"."+column, strings.ToUpper(column)) + " = ?", []any{value()}
	case 3, 4:
		return column + pick(g, " IN ?", " in (?)"), []any{[]sqltype.ID{value(), value(), value(), value()}[:g.IntN(5)]}
	case 5:
		return fmt.Sprintf(pick(g, "%s = %d", "%[2]d = %[1]s", "%s IN (%d, NULL)", "%s = %d + 1", "%s - 1 = %d", "%s NOT IN (%d)"), column, value()), nil
	case 6:
		return column + pick(g, " <> ?", " >= ?", " <= ?", " != ?"), []any{value()}
	case 7:
		if g.server == testdb.SQLite {
			return "age BETWEEN 0 AND " + column + " = ?", []any{g.IntN(2)}
		}
		return column + " BETWEEN ? AND ?", []any{value(), value()}
	case 8:
		return fmt.Sprintf("name <> ' AND %s = %d AND '", column, value()), nil
	case 9:
		return "(" + column + ", age) IN ?", []any{[][]any{{value(), g.IntN(5)}, {value(), g.IntN(5)}}}
	}
	return "age " + pick(g, "=", "<", ">") + " ?", []any{g.IntN(5)}
}

type scope = func(*gorm.DB) *gorm.DB

// condition returns the arguments of a Where, an Or or a Not.
func (g *generator) condition(depth int) func(*gorm.DB) (any, []any) {
	column, value := g.key()
	var query any
	var args []any
	switch g.IntN(12) {
	case 0:
		query = map[string]any{column: pick[any](g, value(), []sqltype.ID{value(), value()}, nil)}
	case 1:
		query = g.model(value())()
	case 2:
		query = pick[any](g, clause.Eq{Column: column, Value: value()}, clause.IN{Column: column, Values: []any{value(), value().Int64()}}, clause.Gt{Column: column, Value: value()})
	case 3:
		query, args = column+" = @id", []any{map[string]any{"id": value()}}
	case 4:
		other, age := map[bool]string{true: "users", false: "orders"}[g.orders], g.IntN(5)
		g.log = append(g.log, "subquery")
		return func(db *gorm.DB) (any, []any) {
			return "age IN (?)", []any{db.Table(other).Select("age").Where("age > ?", age)}
		}
	case 5:
		if depth > 0 {
			inner := g.conditions(depth - 1)
			return func(db *gorm.DB) (any, []any) { return inner(db, db), nil }
		}
		fallthrough
	default:
		query, args = g.fragment(2)
	}
	g.log = append(g.log, fmt.Sprintf("%+v %v", query, args))
	return func(*gorm.DB) (any, []any) { return query, args }
}

func (g *generator) conditions(depth int) func(root, db *gorm.DB) *gorm.DB {
	var steps []func(root, db *gorm.DB) *gorm.DB
	for i := range 1 + g.IntN(2) + g.IntN(2) {
		kind := pick(g, "Where", "Where", "Where", "Where", "Or", "Not")
		if i == 0 && kind == "Or" {
			kind = "Where"
		}
		g.log = append(g.log, kind)
		method := map[string]func(*gorm.DB, any, ...any) *gorm.DB{"Where": (*gorm.DB).Where, "Or": (*gorm.DB).Or, "Not": (*gorm.DB).Not}[kind]
		condition := g.condition(depth)
		steps = append(steps, func(root, db *gorm.DB) *gorm.DB {
			query, args := condition(root)
			return method(db, query, args...)
		})
	}
	return func(root, db *gorm.DB) *gorm.DB {
		for _, step := range steps {
			db = step(root, db)
		}
		return db
	}
}

type operation = func(*gorm.DB) (string, error)

func (g *generator) operation() (run operation, writes bool) {
	g.log, g.orders = nil, g.IntN(2) == 0
	if g.IntN(8) == 0 {
		return g.create(), true
	}
	conditions, all, model := g.conditions(1), g.IntN(5) < 2, g.model(0)
	if g.IntN(6) == 0 {
		model = g.model(pick(g, g.userID(), g.orderID()))
	}
	var keys map[string]any // most real statements have a key, whatever else they have
	if column, value := g.key(); g.IntN(2) == 0 {
		keys = map[string]any{column: []sqltype.ID{value(), value(), value(), value(), value(), value()}[:1+g.IntN(6)]}
		if g.IntN(2) == 0 {
			g.log, conditions = nil, func(_, db *gorm.DB) *gorm.DB { return db }
		}
	}
	start := func(db *gorm.DB) *gorm.DB {
		tx := conditions(db, db.Model(model())).Where(keys)
		if all {
			tx = tx.Scopes(allShards)
		}
		return tx
	}
	g.log = append(g.log, fmt.Sprintf("and %v on %+v, AllShards %v", keys, model(), all))
	if g.IntN(5) == 0 {
		return g.change(start, model), true
	}
	return g.read(start, model), false
}

func (g *generator) read(start scope, model func() any) operation {
	limit, kind := g.IntN(6), g.IntN(12)
	order := pick(g, "id", "id DESC", g.table()+".id desc, age", "age, id", "name DESC, id")
	if g.orders && g.IntN(4) == 0 {
		order = "user_id DESC, age, id"
	}
	aggregate := pick(g, "sum(age)", "max(id)", "count(distinct age)", "count(name)", "count(*) + 1")
	join := map[bool]string{false: "Country", true: "User"}[g.orders]
	g.log = append(g.log, fmt.Sprint("read ", kind, " by ", order, " limit ", limit, " ", aggregate))
	return func(db *gorm.DB) (string, error) {
		var values []string
		var n int64
		switch tx := start(db); kind {
		case 0, 1:
			tx = tx.Pluck("id", &values)
			return fmt.Sprint(slices.Sorted(slices.Values(values))), tx.Error
		case 2:
			tx = tx.Count(&n)
			return fmt.Sprint(n), tx.Error
		case 3, 4:
			row := model()
			if kind == 3 {
				tx = tx.First(row)
			} else {
				tx = tx.Last(row)
			}
			return fmt.Sprintf("%+v", row), tx.Error
		case 5, 6:
			err := tx.Order(order).Limit(limit).Pluck("name", &values).Error
			return fmt.Sprint(values), err
		case 7:
			return asMaps(tx.Select("id", "age").Order(order).Limit(3).Offset(limit / 3))
		case 8:
			return asMaps(tx.Select(aggregate))
		case 9:
			err := tx.Distinct("age").Order("age").Pluck("age", &values).Error
			return fmt.Sprint(values), err
		case 10:
			err := tx.Select("age AS id").Order("id").Pluck("age", &values).Error
			return fmt.Sprint(values), err
		default:
			tx = tx.InnerJoins(join).Count(&n)
			return fmt.Sprint(n), tx.Error
		}
	}
}

func (g *generator) change(start scope, model func() any) operation {
	kind, age, name, user := g.IntN(8), g.IntN(5), pick(g, "a", "b", "c"), g.userID()
	column := map[bool]string{false: "deleted_at", true: "user_id"}[g.orders]
	g.log = append(g.log, fmt.Sprint("change ", kind, " ", user))
	return func(db *gorm.DB) (string, error) {
		tx := start(db)
		switch {
		case kind == 0:
			tx = tx.Where("age = ?", age).Delete(model())
		case kind <= 2 && column == "user_id":
			tx = tx.Update(column, user)
		case kind <= 2:
			tx = tx.Unscoped().Update(column, nil)
		default:
			tx = tx.Updates(map[string]any{"age": gorm.Expr("(age + ?) % 5", age), "name": name})
		}
		return fmt.Sprint(tx.RowsAffected), tx.Error
	}
}

func (g *generator) create() operation {
	var users []User
	var orders []Order
	for _, i := range g.Perm(ids)[:1+g.IntN(6)] {
		user, name, age := base+sqltype.ID(i), pick(g, "a", "b", "c"), g.IntN(5)
		users = append(users, User{ID: user, Name: name, Age: age})
		orders = append(orders, Order{ID: user + 128*sqltype.ID(1+g.IntN(2)), UserID: user, Name: name, Age: age})
	}
	if g.IntN(4) == 0 {
		orders[0].ID = pick(g, sqltype.ID(1+g.IntN(ids)), base+384+sqltype.ID(g.IntN(ids)))
	}
	kind, onOrders := g.IntN(4), g.orders
	g.log = append(g.log, fmt.Sprintf("create %d %v %+v %+v", kind, onOrders, users, orders))
	return func(db *gorm.DB) (string, error) {
		users, orders := slices.Clone(users), slices.Clone(orders)
		var batch, one any = &users, &users[0]
		if onOrders {
			batch, one = &orders, &orders[0]
		}
		switch kind {
		case 0:
			db = db.Create(batch)
		case 1:
			db = db.Clauses(clause.OnConflict{DoNothing: true}).Create(batch)
		case 2:
			db = db.Save(batch)
		default:
			db = db.Save(one)
		}
		return fmt.Sprint(db.RowsAffected), db.Error
	}
}
