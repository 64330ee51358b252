// Package placement has the values that say where rows are: sets of slots, the sharded and broadcast tables with their unique
// indexes, and the placement record that every database of a cluster keeps. It does no I/O.
package placement

import "github.com/gormflake/gormflake/internal/db"

// ErrCannotEnforce is the refusal of work after which a broadcast table or a unique index would not hold across databases.
var ErrCannotEnforce = db.ErrCannotEnforce
