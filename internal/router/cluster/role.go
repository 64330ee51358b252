package cluster

import "database/sql"

// A Role says which of a database's servers is meant.
type Role uint8

// The roles.
const (
	Primary Role = iota
	Replica
)

// PoolFor returns the pool of a role. The primary stands in for a replica that the database does not have.
func (d *Database) PoolFor(role Role) *sql.DB {
	if role == Replica && d.Replica != nil {
		return d.Replica
	}
	return d.Pool
}
