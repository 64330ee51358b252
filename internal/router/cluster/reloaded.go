package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// A dump of a cluster's only database is the same whether or not a move has followed it, and names no other database to ask. So once it
// has been loaded, only a person can say that its rows are the newest. The load shows, since it has made the table of notes anew, and a
// note says which table that was before.

const tableNote = "table"

// tableIdentity is a query for the OID of the table of notes, which a replica and pg_upgrade keep, or on MySQL for its time of creation.
var tableIdentity = map[db.Dialect]string{
	db.Postgres: "SELECT to_regclass('" + NotesTable + "')::oid::bigint",
	db.MySQL:    "SELECT FLOOR(UNIX_TIMESTAMP(create_time)) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '" + NotesTable + "'",
}

func (id identity) hasEverySlot() bool { return id.own.SlotsOf(id.own.Database) == placement.EverySlot }

// isReloaded is false for an account that may not read the notes.
func (o original) isReloaded(ctx context.Context) (bool, error) {
	if o.Dialect == db.SQLite || !o.hasEverySlot() {
		return false, nil
	}
	rows, err := o.Glance(ctx, fmt.Sprintf("SELECT body, (%s), (SELECT MAX(written) FROM %s) FROM %[2]s WHERE name = '%s'", tableIdentity[o.Dialect], NotesTable, tableNote))
	if db.IsMissingTable(err) || db.IsDenied(err) {
		return false, nil
	} else if len(rows) == 0 || rows[0][0] == rows[0][1] {
		return false, err
	}
	// MySQL's replica may have another time too, but has had notes since.
	created, _ := strconv.ParseInt(rows[0][1], 10, 64) // both are integers
	written, _ := strconv.ParseInt(rows[0][2], 10, 64)
	return o.Dialect == db.Postgres || time.Unix(created, 0).After(time.UnixMicro(written)), nil
}

// ErrReloaded is the error of CheckNotReloaded.
var ErrReloaded = errors.New("it has been loaded from a dump in which it has all the rows, and cannot know whether they have been moved since")

// CheckNotReloaded lets a copy under another name pass, since that stands for no cluster in use.
func (a Access) CheckNotReloaded(ctx context.Context) error {
	id, err := a.identify(ctx)
	if err != nil || id.isRenamed() {
		return err
	}
	if reloaded, err := (original{Access: a, identity: id}).isReloaded(ctx); !reloaded {
		return err
	}
	return ErrReloaded
}

// noteTable writes the note, unless it is there.
func (o original) noteTable(ctx context.Context) error {
	if o.Dialect == db.SQLite || !o.hasEverySlot() {
		return nil
	}
	if found, err := o.Notes(ctx, tableNote); found != nil || err != nil {
		return err
	}
	if err := o.MakeNotes(ctx); err != nil {
		return err
	}
	return o.acceptReload(ctx)
}

func (a Access) acceptReload(ctx context.Context) error {
	rows, err := a.Glance(ctx, tableIdentity[a.Dialect])
	if len(rows) == 0 {
		return err
	}
	return a.SetNote(ctx, tableNote, rows[0][0])
}
