// Package store is what sqlc makes of queries.sql. It is kept in the repository because sqlc takes minutes to build: run
// sqlc generate in the folder above after a change.
package store
