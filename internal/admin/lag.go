package admin

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

// ErrStopped says that a replica is not replicating, so that its lag is not known.
var ErrStopped = errors.New("it is not replicating")

var errNoReplica = errors.New("the server is no replica")

// Lag returns how far a replica is behind its primary.
func Lag(ctx context.Context, d db.Dialect, replica *sql.DB) (time.Duration, error) {
	var seconds sql.NullFloat64
	var err error
	switch d {
	case db.MySQL:
		seconds, err = mysqlLag(ctx, replica)
	case db.Postgres:
		var standby bool
		// The time of the last replayed commit grows old on a quiet primary too.
		err = replica.QueryRowContext(ctx, `SELECT pg_is_in_recovery(), CASE WHEN NOT EXISTS (SELECT FROM pg_stat_wal_receiver) THEN NULL
			WHEN pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() THEN 0
			ELSE extract(epoch FROM clock_timestamp() - pg_last_xact_replay_timestamp()) END::float8`).Scan(&standby, &seconds)
		if err == nil && !standby {
			err = errNoReplica
		}
	default:
		err = errNoReplica
	}
	if err == nil && !seconds.Valid {
		err = ErrStopped
	}
	return time.Duration(seconds.Float64 * float64(time.Second)), err
}

// mysqlLag returns that of the slowest channel.
func mysqlLag(ctx context.Context, replica *sql.DB) (slowest sql.NullFloat64, err error) {
	rows, err := replica.QueryContext(ctx, "SHOW REPLICA STATUS")
	if err != nil {
		return slowest, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	var seconds sql.NullFloat64
	targets := make([]any, len(columns))
	for i, name := range columns {
		targets[i] = new(sql.RawBytes)
		if strings.HasPrefix(name, "Seconds_Behind_") {
			targets[i] = &seconds
		}
	}
	for err == nil && rows.Next() {
		err = rows.Scan(targets...)
		if !seconds.Valid {
			return seconds, err
		}
		slowest = sql.NullFloat64{Float64: max(slowest.Float64, seconds.Float64), Valid: true}
	}
	err = errors.Join(err, rows.Err())
	if err == nil && !slowest.Valid {
		err = errNoReplica
	}
	return slowest, err
}
