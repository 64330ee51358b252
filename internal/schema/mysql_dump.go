package schema

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
)

// This file has what a backup asks around a dump.

// Outline returns a hash of a MySQL database's columns, indexes and triggers, which a snapshot does not cover.
func Outline(ctx context.Context, q db.Querier) (string, error) {
	hash := sha256.New()
	for _, query := range []string{
		"SELECT table_name, column_name, column_type, is_nullable FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY 1, 2",
		"SELECT table_name, index_name, seq_in_index, column_name FROM information_schema.statistics WHERE table_schema = DATABASE() ORDER BY 1, 2, 3",
		"SELECT trigger_name, event_object_table FROM information_schema.triggers WHERE event_object_schema = DATABASE() ORDER BY 1",
	} {
		if err := db.EachText(ctx, q, func(row []string) { fmt.Fprintf(hash, "%q", row) }, query+db.NoLimit); err != nil {
			return "", err
		}
	}
	return string(hash.Sum(nil)), nil
}

// IsBrokenView reports whether a MySQL view uses something that is no longer there, so that not even its columns can be listed.
func IsBrokenView(ctx context.Context, q db.Querier, name string) bool {
	const invalidView = 1356
	_, err := db.Texts(ctx, q, "SHOW COLUMNS FROM "+db.MySQL.Quote(name))
	return db.MySQLNumber(err) == invalidView
}
