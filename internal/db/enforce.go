package db

import "errors"

// ErrCannotEnforce is the refusal of work after which a broadcast table or a unique index would not hold across databases.
var ErrCannotEnforce = errors.New("gormflake: a constraint cannot be enforced across databases")
