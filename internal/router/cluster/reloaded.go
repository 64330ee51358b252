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

// seal is a FLOAT in that note on MySQL, which a dump rounds to six digits. OPTIMIZE TABLE and a copy of the server's files keep it,
// though they can change the time of creation.
const seal = "16777215"

// tableIdentity is a query for the OID of the table of notes, which a replica and pg_upgrade keep, or on MySQL for its time of creation.
var tableIdentity = map[db.Dialect]string{
	db.Postgres: "SELECT to_regclass('" + NotesTable + "')::oid::bigint",
	db.MySQL:    "SELECT FLOOR(UNIX_TIMESTAMP(create_time)) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '" + NotesTable + "'",
}

func (id identity) hasEverySlot() bool { return id.own.SlotsOf(id.own.Database) == placement.EverySlot }

// isReloaded is false for an account that may not read the notes.
func (o original) isReloaded(ctx context.Context) (bool, error) {
	_, reloaded, err := o.compareTable(ctx)
	if db.IsDenied(err) {
		return false, nil
	}
	return reloaded, err
}

// compareTable reports whether the note is in order, or else shows a load.
func (o original) compareTable(ctx context.Context) (inOrder, reloaded bool, err error) {
	if o.Dialect == db.SQLite || !o.hasEverySlot() {
		return true, false, nil
	}
	sealed := "0"
	if o.Dialect == db.MySQL {
		sealed = "seal <=> " + seal
	}
	rows, err := o.Glance(ctx, fmt.Sprintf("SELECT body, (%s), (SELECT MAX(written) FROM %s), %s FROM %[2]s WHERE name = '%[4]s'", tableIdentity[o.Dialect], NotesTable, sealed, tableNote))
	switch {
	case db.IsMissingTable(err):
		return false, false, nil
	case len(rows) == 0:
		return false, false, err
	case o.Dialect == db.Postgres:
		return rows[0][0] == rows[0][1], rows[0][0] != rows[0][1], nil
	case rows[0][3] == "1":
		return true, false, nil
	}
	// A replica that began as a dump has no seal and another time too, but has had notes since.
	created, _ := strconv.ParseInt(rows[0][1], 10, 64) // both are integers
	written, _ := strconv.ParseInt(rows[0][2], 10, 64)
	return false, rows[0][0] != rows[0][1] && time.Unix(created, 0).After(time.UnixMicro(written)), nil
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

// noteTable writes the note, unless it is in order or shows a load.
func (o original) noteTable(ctx context.Context) error {
	if inOrder, reloaded, err := o.compareTable(ctx); inOrder || reloaded || err != nil {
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
	if err := a.SetNote(ctx, tableNote, rows[0][0]); err != nil || a.Dialect != db.MySQL {
		return err
	}
	_, err = a.writeNotes(ctx, "UPDATE "+NotesTable+" SET seal = "+seal+" WHERE name = '"+tableNote+"'")
	return err
}
