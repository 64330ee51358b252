package txn

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A Link is what makes several statements one session: it holds a connection to each database that they have needed,
// and repeats the session's settings in a new one. Its zero value is ready. It is not safe for concurrent use.
type Link struct {
	held        []held
	settings    []step
	hasSettings bool // its connections have settings that others must not get
	// confined is the database in which the session has a setting that it cannot repeat elsewhere.
	confined *cluster.Database
	spill    func()
}

type held struct {
	database *cluster.Database
	conn     *sql.Conn
	kept     bool // it may have state of the session, such as a named lock
}

// Idle reports whether the link holds nothing, so that any connection is as good as another.
func (l *Link) Idle() bool { return len(l.held) == 0 && !l.hasSettings }

// Serves reports whether a statement for a database has to use the link's connection, rather than any of the pool's.
func (l *Link) Serves(d *cluster.Database) bool { return l.hasSettings || l.Holds(d) }

// Holds reports whether the link has a connection to a database.
func (l *Link) Holds(d *cluster.Database) bool { return l.find(d) >= 0 }

// Held returns that connection, or nil.
func (l *Link) Held(d *cluster.Database) *sql.Conn {
	if at := l.find(d); at >= 0 {
		return l.held[at].conn
	}
	return nil
}

func (l *Link) find(d *cluster.Database) int {
	return slices.IndexFunc(l.held, func(h held) bool { return h.database == d })
}

// Conn returns the link's connection to a database.
func (l *Link) Conn(ctx context.Context, d *cluster.Database) (*sql.Conn, error) {
	if spill := l.spill; spill != nil {
		l.spill = nil
		spill()
	}
	if conn := l.Held(d); conn != nil {
		return conn, nil
	}
	if l.confined != nil && l.confined != d {
		return nil, confinedError(l.confined.Name, d.Name)
	}
	waiting := ctx
	if slices.ContainsFunc(l.held, func(h held) bool { return d.Before(h.database) }) {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, ConnectionWait)
		defer cancel()
	}
	conn, err := d.Connect(waiting)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, errNoConnection
	}
	for i := 0; err == nil && i < len(l.settings); i++ {
		if err = l.settings[i].run(ctx, conn); err != nil {
			db.Discard(conn)
		}
	}
	if err != nil {
		return nil, err
	}
	l.held = append(l.held, held{database: d, conn: conn})
	return conn, nil
}

// Streaming has spill called before the next statement, to free the connections of a merge whose rows are still being read.
func (l *Link) Streaming(spill func()) { l.spill = spill }

// Keep is Conn for a statement that may leave a lock or a temporary table in the session.
func (l *Link) Keep(ctx context.Context, d *cluster.Database) (*sql.Conn, error) {
	conn, err := l.Conn(ctx, d)
	if err == nil {
		l.held[l.find(d)].kept = true
	}
	return conn, err
}

func (l *Link) drop(d *cluster.Database) {
	db.Discard(l.Held(d))
	l.forget(d)
}

func (l *Link) forget(d *cluster.Database) {
	l.held = slices.DeleteFunc(l.held, func(h held) bool { return h.database == d })
}

// Set repeats a setting, which has been made in one database, in the others, now and later.
func (l *Link) Set(ctx context.Context, text string, args []any, made *cluster.Database) error {
	s := step{text: text, args: slices.Clone(args)}
	l.settings, l.hasSettings = append(l.settings, s), true
	for _, h := range l.held {
		if h.database == made {
			continue
		}
		if err := s.run(ctx, h.conn); err != nil {
			return h.database.Blame(err)
		}
	}
	return nil
}

// Confine keeps the session in one database, ahead of a statement that changes it there alone.
func (l *Link) Confine(d *cluster.Database) {
	l.confined, l.hasSettings = d, true
	for _, h := range slices.Clone(l.held) {
		if h.database != d {
			l.drop(h.database)
		}
	}
}

// endTransaction gives back the connections that only a transaction needed. Where that has left settings behind, which
// other connections lack, the session keeps to the transaction's.
func (l *Link) endTransaction(t *Tx) {
	if t.lasted && len(t.parts) > 0 {
		l.confined = t.parts[0].database
		for _, h := range slices.Clone(l.held) {
			if t.partIn(h.database) == nil {
				l.drop(h.database)
			}
		}
	}
	if l.hasSettings {
		return
	}
	l.held = slices.DeleteFunc(l.held, func(h held) bool {
		if !h.kept {
			_ = h.conn.Close() // it fails only if the connection has gone already
		}
		return !h.kept
	})
}

// Release gives back every connection, and forgets the settings.
func (l *Link) Release() {
	for _, h := range l.held {
		// Closing a connection to SQLite can end a database in memory.
		if l.hasSettings && h.database.Dialect != db.SQLite {
			db.Discard(h.conn)
		}
		_ = h.conn.Close() // as above
	}
	clear(l.held)
	*l = Link{held: l.held[:0]}
}
