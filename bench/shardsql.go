package main

import (
	"database/sql"

	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// benchShardSQL sends the same statements to the same four databases, through the router and straight to the right pool.
func benchShardSQL() {
	pools, drop := scratches(4)
	defer drop()
	routed := get(shardsql.Open(ctx, pools[0], shardsql.WithShards(pools...), shardsql.WithTables(shardsql.Table{Name: "people", Key: "id"})))
	defer routed.Close()
	get(routed.ExecContext(shardsql.AllShards(ctx), "CREATE TABLE people (id BIGINT PRIMARY KEY, name VARCHAR(50), age INT)"))

	const insert, read = "INSERT INTO people (id, name, age) VALUES (?, 'Ada', 36)", "SELECT id, name, age FROM people WHERE id = ?"
	g, rows := get(snowflake.New(1)), make([]flaked, 1000)
	for i := range rows {
		rows[i].ID = get(g.Next())
		get(routed.Exec(insert, rows[i].ID))
	}
	statements := map[*sql.DB]*sql.Stmt{routed: get(routed.Prepare(read))}
	for _, pool := range pools {
		statements[pool] = get(pool.Prepare(read))
	}

	var row flaked
	for _, work := range []struct {
		title string
		id    func() sqltype.ID
		do    func(*sql.DB, sqltype.ID)
	}{
		{"A read by key", inTurn(rows), func(db *sql.DB, id sqltype.ID) { check(db.QueryRow(read, id).Scan(&row.ID, &row.Name, &row.Age)) }},
		{"A prepared read", inTurn(rows), func(db *sql.DB, id sqltype.ID) { check(statements[db].QueryRow(id).Scan(&row.ID, &row.Name, &row.Age)) }},
		{"An insert", func() sqltype.ID { return get(g.Next()) }, func(db *sql.DB, id sqltype.ID) { get(db.Exec(insert, id)) }},
	} {
		compare(work.title+" with database/sql on MySQL", 61,
			repeat("the shard's own pool", 200, func() {
				id := work.id()
				work.do(pools[id%4], id)
			}),
			repeat("shardsql", 200, func() { work.do(routed, work.id()) }))
	}
}

// inTurn returns a function that gives out the IDs of some rows, over and over.
func inTurn(rows []flaked) func() sqltype.ID {
	n := 0
	return func() sqltype.ID {
		n++
		return rows[n%len(rows)].ID
	}
}
