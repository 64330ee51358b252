package db

// IsLockTimeout reports whether a statement has given up waiting for a lock.
func IsLockTimeout(err error) bool {
	return kind{[]int{1205}, []string{"55P03"}, []string{"is locked"}}.matches(err)
}

// IsInterrupted reports whether the server has ended a statement, at another session's request or at a time limit.
func IsInterrupted(err error) bool { return kind{[]int{1317}, []string{"57014"}, nil}.matches(err) }

// IsForeignStatement reports whether a PostgreSQL driver has met another client's prepared statement, or missed its own.
func IsForeignStatement(err error) bool {
	return kind{nil, []string{"42P05", "26000"}, nil}.matches(err)
}
