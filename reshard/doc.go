// Package reshard moves a cluster's rows to new databases: one to several, each of those to more, or several back to one.
// Applications on MySQL, MariaDB and PostgreSQL go on reading and writing, and with WithDatabases they follow by themselves.
// SQLite moves while nothing writes. The command gormflake reshard is this package with flags.
//
//	m, err := reshard.New(home, open)
//	_, err = m.Copy(ctx, []string{"home"}, []string{"a", "b"})
//	_, err = m.Switch(ctx)
//	_, err = m.Finish(ctx)
//
// Every step can be killed at any moment, and continues when it is run again.
//
// # What the targets get
//
// Besides the rows, they get each table's indexes, constraints and triggers, the routines that those call, fresh statistics, and a
// copy of every broadcast table. Whatever cannot be carried is a Finding of the plan.
//
// On MySQL and MariaDB, a trigger's body is put inside IF @gormflake_mover IS NULL, so that it does not fire again for copied rows.
// A trigger or routine keeps its definer if that account has its rights to the whole target, and the mover may read the database
// mysql and set a definer. Rights to single tables, columns and routines are carried if the mover may read mysql and grant them.
//
// On PostgreSQL they also get the tables' partitions, policies and sequences, the database's extensions, and the schema's types,
// routines and other such objects, each with its comments, owner and grants as they are at the switch. Name only a partitioned table
// as sharded, and not its partitions. Rows travel by COPY if the driver is pgx, and otherwise by the slower INSERT.
//
// # Why it is safe
//
// A database holds one set of slots for its whole life. A move fills new databases, the targets, and then retires the old
// ones, the sources, by renaming their sharded tables. A process that is out of date therefore reaches either a database
// that still has exactly the rows that it expects, or an error. It need not cooperate.
//
// While the rows are copied, triggers add the key of each changed row to a log, in the writer's own transaction. An entry is
// deleted only after the targets have committed that row as it then was. The cut-over locks the tables, which waits for every
// transaction that has touched them, applies the rest of the log, and renames them. So no write is lost.
//
// The move has happened once the last source's log is renamed, which comes after all other renames. Nobody reads from a target
// before then, and nobody can read from a source afterwards. So no read is stale, and no row is seen twice. Until that moment
// every rename can be taken back.
//
// MySQL's cascades fire no trigger, so a trigger on the parent logs the rows that a cascade will reach. MariaDB lets DDL and a plain
// LOCK TABLES pass a prepared transaction whose writer has gone. So the mover finishes those once it has made the triggers, and at the
// cut-over it takes InnoDB's own table locks too.
//
// Checksums find a TRUNCATE of a source's table, or a write to a target. To cover the time since them, the mover checks under its lock
// that the tables' definitions and files are still the same, and otherwise compares the checksums again.
//
// A child row goes to the database of its shard key. If its own ID is from before a migration, the targets' records say so, and a
// look-up by that ID asks every shard.
//
// The state of a move is in the home database, which a failover can take back. So every step first asks the shards and the
// targets, and refuses if they show a cut-over that the home has lost. Rejoin then brings the home up to date.
package reshard
