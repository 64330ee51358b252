package db

// CountsFromHighest reports whether a table's counter goes on from the highest ID that it has been sent. PostgreSQL's sequences
// pay no heed to the IDs that others insert.
func (d Dialect) CountsFromHighest() bool { return d == MySQL || d == SQLite }

// HasConflictTarget reports whether an upsert says on which key it expects a conflict. MySQL's meets a row by any unique key.
func (d Dialect) HasConflictTarget() bool { return d != MySQL }

// HasDoNothing reports whether an upsert can pass over a row. On MySQL it has to update the row to what it is.
func (d Dialect) HasDoNothing() bool { return d != MySQL }
