package db

import "database/sql"

// IsFull reports whether a further connection from a pool would have to be waited for.
func IsFull(pool *sql.DB) bool {
	stats := pool.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}
