package db

import "strconv"

// Placeholder returns the placeholder of an argument, counted from 1.
func (d Dialect) Placeholder(number int) string {
	if d == Postgres {
		return "$" + strconv.Itoa(number)
	}
	return "?"
}

// PastSnapshot returns the end of a query that reads what has been committed since its transaction began. Only MySQL has one.
func (d Dialect) PastSnapshot() string {
	if d == MySQL {
		return " LOCK IN SHARE MODE"
	}
	return ""
}
