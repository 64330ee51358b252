package admin

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

// sqlite serves SQLite.
type sqlite struct {
	conn        *Conn
	foreignKeys string // the connection's setting, to put back
	locks       []string
}

func (s *sqlite) prepare(ctx context.Context, _ Versions) error {
	err := s.conn.QueryRowContext(ctx, "SELECT file, foreign_keys FROM pragma_database_list, pragma_foreign_keys WHERE name = 'main'").Scan(&s.conn.Database, &s.foreignKeys)
	if err != nil {
		return err
	}
	return s.conn.Exec(ctx, "PRAGMA foreign_keys = 0")
}

// close gives the connection back as it was, since a database in memory would end with it.
func (s *sqlite) close() {
	ctx, c := context.Background(), s.conn
	_ = c.Exec(ctx, "ROLLBACK") // it fails if there is no transaction
	err := c.Exec(ctx, "PRAGMA foreign_keys = "+s.foreignKeys)
	for _, name := range s.locks {
		err = errors.Join(err, c.Exec(ctx, "DETACH "+name), os.Remove(c.Database+"-"+name))
	}
	s.locks = nil
	if err != nil {
		db.Discard(c.Conn)
	}
	_ = c.Conn.Close() // it fails only after Discard
}

func (*sqlite) snapshot() string { return "BEGIN" }

// tryLock locks a file beside the database, which the system frees when the process ends.
func (s *sqlite) tryLock(ctx context.Context, name string) (bool, error) {
	c := s.conn
	if c.Database == "" { // no other process can see it
		return true, nil
	}
	name = "gormflake_" + name
	_, err := c.ExecContext(ctx, "ATTACH ? AS "+name, c.Database+"-"+name)
	if err == nil {
		err = c.Exec(ctx, "PRAGMA "+name+".journal_mode = OFF", "PRAGMA "+name+".locking_mode = EXCLUSIVE", "PRAGMA "+name+".user_version = 1")
		if err != nil {
			_ = c.Exec(ctx, "DETACH "+name) // err is the cause
		}
	}
	if db.IsLockTimeout(err) {
		return false, nil
	} else if err == nil {
		s.locks = append(s.locks, name)
	}
	return err == nil, err
}

func (*sqlite) isLocked(context.Context, string) (bool, error) { return false, nil }

func (s *sqlite) briefly(ctx context.Context, _ time.Duration, statements []string) error {
	return s.conn.Transact(ctx, func() error { return s.conn.Exec(ctx, statements...) })
}
