package backup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// Positions notes where each database's log stands at one moment.
func Positions(ctx context.Context, source Source) (*Result, error) {
	r, err := begin(ctx, source)
	if err != nil {
		return nil, err
	}
	servers, err := r.servers(ctx)
	if err != nil {
		return nil, err
	}
	found := r.result.Databases
	read := func(ctx context.Context, i int, d *cluster.Database) error {
		return servers[i].readPosition(ctx, d, &found[i])
	}
	// A server that has no log is refused before any writer waits.
	if err := cluster.Each(r.databases, func(i int, d *cluster.Database) error { return read(ctx, i, d) }); err != nil {
		return nil, err
	}
	if err := retry(ctx, func() error { return r.atOneMoment(ctx, read) }); err != nil {
		return nil, err
	}
	// A server is restored as a whole, so its databases share a position: the home's, if that is one of them.
	last := map[string]Database{}
	for i, s := range servers {
		last[s.identity] = found[i]
	}
	for i, s := range servers {
		found[i].Position, found[i].GTIDs = last[s.identity].Position, last[s.identity].GTIDs
	}
	return &r.result, nil
}

func (s server) readPosition(ctx context.Context, d *cluster.Database, into *Database) error {
	query := "SHOW MASTER STATUS"
	if s.kind == postgres {
		query = "SELECT pg_current_wal_insert_lsn()"
	} else if s.kind == mySQL && !s.version.before(version{8, 2}) {
		query = "SHOW BINARY LOG STATUS"
	}
	rows, err := db.Texts(ctx, d.Pool, query)
	switch {
	case err != nil:
		return fmt.Errorf("reading the position of its log: %w", err)
	case len(rows) == 0:
		return errors.New("its server has no binary log. Start it with log_bin, or take dumps with --to")
	case s.kind == postgres:
		into.Position = rows[0][0]
		return nil
	}
	into.Position = rows[0][0] + ":" + rows[0][1]
	if s.kind == mySQL {
		into.GTIDs = strings.ReplaceAll(rows[0][4], "\n", "")
	}
	return nil
}
