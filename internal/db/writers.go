package db

import (
	"context"
	"slices"
	"time"
)

// WritersWait is how long to wait for a table's writers, where no limit of the server's own for a lock applies.
const WritersWait = time.Minute

// AwaitWriters returns once the transactions have ended that had written a table at its call, prepared ones too. It needs no right but
// to read the table. Tx is a new transaction at FreshLevel. On MySQL, a condition on the primary key may limit it to some rows.
func (d Dialect) AwaitWriters(ctx context.Context, tx Querier, table, keys string) error {
	switch d {
	case SQLite:
		return ExecAll(ctx, tx, "DELETE FROM "+d.QuoteTable(table)+" WHERE 0")
	case MySQL:
		// The scan waits at each row that is not committed. No row matches, so at this level only those stay locked.
		rows := " USE INDEX () WHERE "
		if keys != "" {
			rows = " FORCE INDEX (PRIMARY) WHERE " + keys + " AND "
		}
		_, err := Texts(ctx, tx, "SELECT 1 FROM "+d.QuoteTable(table)+rows+"RAND() < 0 LOCK IN SHARE MODE")
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, WritersWait)
	defer cancel()
	// A transaction that is prepared keeps its virtual ID. A row of a partition can be written without a lock on its parent.
	const query = `SELECT virtualtransaction FROM pg_locks WHERE locktype = 'relation' AND mode = 'RowExclusiveLock'
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
		AND (relation = to_regclass($1) OR relation IN (SELECT relid FROM pg_partition_tree(to_regclass($1))))`
	writers, err := Values[string](ctx, tx, query, d.QuoteTable(table))
	for err == nil && len(writers) > 0 {
		time.Sleep(20 * time.Millisecond)
		var now []string
		now, err = Values[string](ctx, tx, query, d.QuoteTable(table))
		writers = slices.DeleteFunc(writers, func(writer string) bool { return !slices.Contains(now, writer) })
	}
	return err
}
