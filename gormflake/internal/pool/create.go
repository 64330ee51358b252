package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// ShardKey returns the field by which the statement's rows are placed, for a model that has no tag to say
// so. It puts the model on record first, before the statement's transaction holds any connection.
func (r *Router) ShardKey(stmt *gorm.Statement, s *schema.Schema) (*model.Field, error) {
	if stmt.DryRun {
		return nil, nil
	}
	v, name := r.viewOf(stmt.ConnPool), r.insertedTable(stmt)
	place, err := r.learn(stmt.Context, v, s)
	if err != nil {
		return nil, err
	}
	// A table in another schema is the home database's, unless the shards have one too.
	t, match := r.Snapshot().Tables.Named(name)
	if place.inShards && t == nil && (match == placement.Unclaimed || !strings.Contains(name, ".")) {
		if _, err := r.claim(stmt.Context, v, s, name); err != nil {
			return nil, err
		}
		t, match = r.Snapshot().Tables.Named(name)
	}
	if match != placement.Sharded {
		return nil, nil
	}
	if _, err := r.engine.Ready(stmt.Context, &v.Session, t); err != nil {
		return nil, err
	}
	if own, _ := r.plans.Of(s); own.Shard != nil && t.Key.Is(own.Shard.DBName) {
		return own.Shard, nil
	}
	if f := s.FieldsByDBName[t.Key.Name]; f != nil {
		return &model.Field{Field: f}, nil
	}
	return nil, nil
}

// SoleDatabase returns the way to the catalogue of the database that has all of a table's rows, or nil if several have some.
// Placed is true if the table is sharded or broadcast.
func (r *Router) SoleDatabase(stmt *gorm.Statement, table catalog.Table) (pool gorm.ConnPool, placed bool) {
	snapshot := r.Snapshot()
	t, _ := snapshot.Tables.Named(r.nameOf(table.Quoted))
	if r.table(r.nameOf(table.Quoted)) != nil && len(snapshot.Shards) > 1 {
		return nil, true
	}
	return r.viewOf(stmt.ConnPool).CatalogPool(table.Quoted), t != nil
}

// Slots returns the slots in which the statement can take a new row: all, unless it is pinned.
func (r *Router) Slots(stmt *gorm.Statement) placement.Slots {
	v, snapshot := r.viewOf(stmt.ConnPool), r.Snapshot()
	switch {
	case v.Pinned != nil && v.PinnedBy.Valid && r.engine.Follows(): // a split could part any other slot from that ID
		return placement.SlotOf(v.PinnedBy.ID)
	case snapshot.IsShard(v.Pinned):
		return snapshot.SlotsOf(v.Pinned)
	}
	return placement.EverySlot
}

// insertedTable returns the name of the table that a Create writes to, with its schema if it has one.
func (r *Router) insertedTable(stmt *gorm.Statement) string {
	if _, named := stmt.Clauses["INSERT"]; !named && stmt.TableExpr == nil {
		return stmt.Table
	}
	return r.nameOf(catalog.TableOf(stmt).Quoted)
}

// Spread runs an INSERT in the databases of its rows. It reports whether a failure has undone rows that
// some database had accepted.
func (r *Router) Spread(db *gorm.DB, insert func(*gorm.DB)) (undone bool) {
	stmt := db.Statement
	if db.DryRun || db.Error != nil {
		insert(db)
		return false
	}
	v, err := r.viewFor(stmt)
	if db.AddError(err) != nil {
		return false
	}
	defer func() { db.Error = v.Explain(db.Error) }()
	t := r.table(r.insertedTable(stmt))
	if t == nil {
		runOn(db, &homeInsert{v}, insert)
		return false
	}
	rows, err := model.RowsOf(stmt.ReflectValue, stmt.Schema)
	if db.AddError(err) != nil {
		return false
	}
	conflict, upserts := stmt.Clauses["ON CONFLICT"]
	outer := stmt.Context
	err = r.engine.Send(outer, func(ctx context.Context) (text string, err error) {
		stmt.Context = ctx
		undone, err = v.insert(db, t, rows, insert)
		text = stmt.SQL.String()
		if errors.Is(err, session.ErrAgain) {
			statement.Rewind(db)
			if upserts { // GORM has written out an UpdateAll
				stmt.Clauses["ON CONFLICT"] = conflict
			}
			t = cmp.Or(r.table(t.Name), t)
		} else if err != nil {
			db.Error = nil // what a move has made of the database's error takes its place
			db.AddError(err)
		}
		return text, cmp.Or(err, db.Error)
	})
	stmt.Context = outer
	if db.Error == nil { // Send may have given up on an attempt that was rewound
		db.AddError(err)
	}
	return undone
}

// insert is one attempt at an INSERT. It leaves an error of the database in db, and returns any other.
func (v *view) insert(tx *gorm.DB, t *placement.Table, rows model.Rows, insert func(*gorm.DB)) (undone bool, err error) {
	stmt, r := tx.Statement, v.router
	if t, err = r.engine.Ready(stmt.Context, &v.Session, t); err != nil {
		return false, err
	}
	snapshot, looks := r.Snapshot(), v.IsLookDue()
	if latest, _ := snapshot.Tables.Named(t.Name); latest != nil && !latest.Pending { // it may have changed since the caller asked
		t = latest
	}
	placement := session.NewRows{Session: v.In(snapshot), Snapshot: snapshot, Table: t}
	if err := placement.Session.CheckPin(snapshot); err != nil {
		return false, err
	}
	inParts := func() *batch {
		return &batch{view: v, db: tx, rows: rows, placement: placement, insert: insert, now: tx.NowFunc()}
	}
	err = place(stmt, &placement, rows)
	if looks {
		if changed, err := v.Look(stmt.Context, snapshot, cmp.Or(placement.First(), snapshot.Home)); changed || err != nil {
			return false, cmp.Or(err, session.ErrAgain)
		}
	}
	defer func() {
		if err == nil && tx.Error == nil && !r.engine.IsCurrent(snapshot.Tables) {
			err = v.WroteLate(stmt.Context, snapshot.Tables, cmp.Or(placement.First(), snapshot.Home), t.Name)
		}
	}()
	switch unique := snapshot.Tables.Unique(t); {
	case unique != nil && err != nil: // not even a rehearsal lets a row go without its claims
		return false, err
	case unique != nil:
		return inParts().claim(unique[0])
	case err == nil:
		err = v.checkUpsert(stmt, t, placement.First(), nil)
	}
	d := placement.First()
	switch {
	case r.RehearsalAllows(stmt, err):
		d = snapshot.Home
	case err != nil:
		return false, err
	case placement.IsSpread():
		return inParts().split()
	}
	turn := v.Turn(stmt.Context, d)
	conn, err := v.Reach(stmt.Context, d, txn.Writes)
	if err != nil {
		return false, turn.End(err)
	}
	pool := &shardInsert{ConnPool: conn, view: v, database: d}
	runOn(tx, pool, insert)
	if tx.Error == nil {
		pool.last = nil
	}
	_ = turn.End(cmp.Or(pool.last, tx.Error))   // GORM may have translated the driver's
	if errors.Is(pool.last, session.ErrAgain) { // it has not been sent
		return false, session.ErrAgain
	} else if pool.suspect == nil {
		return false, nil
	}
	if tx.Error == nil {
		v.Saw(d, pool.suspect)
	} else if err := v.Failed(stmt.Context, d, txn.Writes, pool.suspect); isAboutMove(err) {
		return db.IsRejection(pool.suspect), err
	}
	return false, nil
}

func isAboutMove(err error) bool {
	return errors.Is(err, session.ErrAgain) || errors.Is(err, cluster.ErrMoved) || errors.Is(err, cluster.ErrMoving)
}

// RehearsalAllows reports whether a rehearsal lets a Create go on in spite of an error.
func (r *Router) RehearsalAllows(stmt *gorm.Statement, err error) bool {
	return err != nil && r.engine.RehearsalAllows(stmt.Context, err, "INSERT INTO "+stmt.Quote(stmt.Table))
}

// place gives each row its database.
func place(stmt *gorm.Statement, placement *session.NewRows, rows model.Rows) error {
	t := placement.Table
	if rows.Len() == 0 {
		return gorm.ErrEmptySlice
	}
	if placement.Session.Foreign != nil {
		return router.ForeignError(t.Name)
	}
	if len(stmt.Selects)+len(stmt.Omits) > 0 {
		selected, restricted := stmt.SelectAndOmitColumns(true, false)
		if inserted, named := selected[t.Key.Name]; !inserted && (named || restricted) {
			return fmt.Errorf("%w for the table %s: Select or Omit leaves %s out of the INSERT", plan.ErrNoShardKey, t.Name, t.Key.Name)
		}
	}
	for _, row := range rows.All {
		keys := plan.Keys{Key: columnIn(stmt.Schema, row, t.Key.Name)}
		if t.HasID() {
			keys.ID = columnIn(stmt.Schema, row, t.ID.Name)
		}
		// A zero key is one that nobody set, unless it is that of a stored row.
		keys.Key.Known = keys.Key.Known && (keys.Key.ID != 0 || keys.ID.Known && keys.ID.ID <= t.Floor && keys.ID.ID != 0)
		if err := placement.Add(keys); err != nil {
			return err
		}
	}
	return placement.CheckOldIDs(stmt.Context)
}

func columnIn(s *schema.Schema, row model.Row, column string) plan.Operand {
	if s == nil {
		return plan.OperandOf(row.Map()[column])
	}
	if f := s.FieldsByDBName[column]; f != nil && f.Creatable {
		return plan.OperandIn((&model.Field{Field: f}).In(row))
	}
	return plan.Operand{}
}
