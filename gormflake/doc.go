// Package gormflake is a GORM plugin that fills primary keys with 64-bit snowflake IDs.
//
//	type User struct {
//		ID     sqltype.ID                  // filled because of its type
//		Number int64 `gormflake:"auto"`    // filled because of its tag
//	}
//
//	err := db.Use(gormflake.Plugin)
//
// [Plugin] leases a node number from the database itself, so replicas need no configuration. [New]
// takes options. A field is filled when it is zero, before the model's hooks run, and an ID that is
// already set is kept. After a call that succeeds, the ID in a struct is the ID of its row.
//
// The tag works on int64, uint64, int, uint, types based on them, sqltype.NullID, strings and pointers to these. On an embedded
// struct it applies to that struct's primary key. An upsert with UpdateAll does not overwrite the stored value of a filled field.
//
// [Check] finds tables that cannot take snowflakes. [CreatedBetween], [PageAfter] and [PageBefore] are
// scopes that use the order of the keys.
//
// With [WithShards] or [WithDatabases], a model whose key is tagged gormflake:"shard" is spread over databases by
// id % 128. [AllShards], [OnShard] and [EachShard] serve the statements that have no key. A unique index holds
// across the databases unless it is tagged gormflake:"unique=shard". The tag gormflake:"broadcast" gives each a copy of a small table, and [Audit]
// lists what else would not hold.
//
// [Ping] and [WithTracer] let an operator see it work.
package gormflake
