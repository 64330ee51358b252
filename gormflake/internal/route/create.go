package route

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/router/exec"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/topology"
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
	if place.sharded && t == nil && (match == topology.Unclaimed || !strings.Contains(name, ".")) {
		if _, err := r.claim(stmt.Context, v, s, name); err != nil {
			return nil, err
		}
		t, match = r.Snapshot().Tables.Named(name)
	}
	if match != topology.Sharded {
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

// Slots returns the slots in which the statement can take a new row: all, unless it is pinned.
func (r *Router) Slots(stmt *gorm.Statement) topology.Slots {
	if pinned := r.viewOf(stmt.ConnPool).Pinned; pinned != nil {
		return r.Snapshot().SlotsOf(pinned)
	}
	return topology.EverySlot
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
	t := r.table(r.insertedTable(stmt))
	if t == nil {
		runOn(db, &homeInsert{v}, insert)
		return false
	}
	rows, err := model.RowsOf(stmt.ReflectValue, stmt.Schema)
	if db.AddError(err) != nil {
		return false
	}
	placement := exec.Placement{Session: &v.Session, Snapshot: r.Snapshot()}
	if placement.Table, err = r.engine.Ready(stmt.Context, &v.Session, t); db.AddError(err) != nil {
		return false
	}
	if err = place(stmt, &placement, rows); err == nil {
		err = v.checkUpsert(stmt, t, placement.First())
	}
	d := placement.First()
	if r.Excuses(stmt, err) {
		d = placement.Snapshot.Home
	} else if db.AddError(err) != nil {
		return false
	}
	if databases, groups := placement.Groups(); databases != nil {
		return v.split(db, rows, databases, groups, insert)
	}
	conn, err := v.Conn(stmt.Context, d, txn.Writes)
	if db.AddError(err) == nil {
		runOn(db, &shardInsert{conn, v, d}, insert)
	}
	return false
}

// Excuses reports whether a rehearsal lets a Create go on in spite of an error.
func (r *Router) Excuses(stmt *gorm.Statement, err error) bool {
	return err != nil && r.engine.Excuses(stmt.Context, err, "INSERT INTO "+stmt.Quote(stmt.Table))
}

// place gives each row its database.
func place(stmt *gorm.Statement, placement *exec.Placement, rows model.Rows) error {
	t := placement.Table
	if rows.Len() == 0 {
		return gorm.ErrEmptySlice
	}
	if placement.Session.Foreign != nil {
		return exec.ForeignError(t.Name)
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

// split sends each database its rows. Hooks and associations stay with the whole statement, and run once.
func (v *view) split(db *gorm.DB, rows model.Rows, databases []*topology.Database, groups [][]int, insert func(*gorm.DB)) (undone bool) {
	stmt, now := db.Statement, db.NowFunc()
	var parts []*gorm.DB
	sent := false
	err := v.Write(stmt.Context, databases, func(i int, conn exec.Conn) error {
		part, start := partOf(db, now, rows.Pick(groups[i])), time.Now()
		parts = append(parts, part)
		part.Statement.ConnPool = &shardInsert{conn, v, databases[i]}
		insert(part)
		part.Logger.Trace(stmt.Context, start, func() (string, int64) {
			text, vars := part.Statement.SQL.String(), part.Statement.Vars
			if filter, ok := part.Logger.(gorm.ParamsFilter); ok {
				text, vars = filter.ParamsFilter(stmt.Context, text, vars...)
			}
			return part.Explain(text, vars...), part.RowsAffected
		}, part.Error)
		sent = part.Error == nil && i == len(databases)-1
		return part.Error
	})
	if err != nil {
		db.AddError(err)
		// After the last part only a commit can fail, and only its error says how that went.
		return !sent
	}
	db.RowsAffected = 0
	for i, part := range parts {
		db.RowsAffected += part.RowsAffected
		copyReturned(part.Statement.ReflectValue, rows, groups[i])
	}
	if stmt.Result != nil {
		stmt.Result.RowsAffected = db.RowsAffected
	}
	return false
}

// partOf returns a Create like db's, of some of its rows.
func partOf(db *gorm.DB, now time.Time, rows reflect.Value) *gorm.DB {
	part := db.Session(&gorm.Session{Initialized: true, NowFunc: func() time.Time { return now }})
	stmt := part.Statement
	stmt.ReflectValue, stmt.Dest, stmt.BuildClauses, stmt.Result = rows, rows.Addr().Interface(), db.Statement.BuildClauses, nil
	if c, ok := stmt.Clauses["ON CONFLICT"].Expression.(clause.OnConflict); ok {
		c.DoUpdates, c.Columns = slices.Clip(c.DoUpdates), slices.Clip(c.Columns) // GORM appends to them
		stmt.AddClause(c)
	}
	return part
}

// copyReturned copies back the new structs that GORM makes for RETURNING *.
func copyReturned(part reflect.Value, rows model.Rows, indexes []int) {
	for i, index := range indexes {
		if row := rows.At(index); part.Len() == len(indexes) && !row.IsMap() && row.CanAddr() && part.Index(i).Pointer() != row.Identity() {
			row.Set(part.Index(i).Elem())
		}
	}
}

// A shardInsert is the pool of an INSERT whose rows have been placed, and of the look-ups around it.
type shardInsert struct {
	gorm.ConnPool
	view     *view
	database *topology.Database
}

// Database tells the catalogue which database its answers are about.
func (s *shardInsert) Database() int { return s.database.Number }

// InTransaction tells an upsert whether it reads from a snapshot.
func (s *shardInsert) InTransaction() bool {
	_, ok := s.ConnPool.(gorm.TxCommitter)
	return ok
}

func (s *shardInsert) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	if err := s.view.refuseSubquery(ctx, text); err != nil {
		return nil, err
	}
	result, err := s.ConnPool.ExecContext(ctx, text, args...)
	s.view.Saw(s.database, err)
	return result, err
}

func (s *shardInsert) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	if err := s.view.refuseSubquery(ctx, text); err != nil {
		return nil, err
	}
	if s.view.Tx != nil {
		s.view.Tx.Streamed(s.database)
	}
	rows, err := s.ConnPool.QueryContext(ctx, text, args...)
	s.view.Saw(s.database, err)
	return rows, err
}

func (v *view) refuseSubquery(ctx context.Context, text string) error {
	isLookUp := strings.HasPrefix(strings.TrimPrefix(text, "("), "SELECT")
	if v.Pinned != nil || isLookUp || !hasSelect(text) {
		return nil
	}
	if p := v.router.engine.Plan(text); (p.HasSubquery() || p.Oversized) && !v.router.engine.Excuses(ctx, p.Refusal, text) {
		return p.Refusal
	}
	return nil
}

// hasSelect spares most INSERTs, which can be long, from being parsed.
func hasSelect(text string) bool {
	for i := 0; i+6 <= len(text); i++ {
		if text[i]|0x20 == 's' && strings.EqualFold(text[i:i+6], "select") {
			return true
		}
	}
	return false
}

// A homeInsert is the pool of an INSERT into a table that is not sharded.
type homeInsert struct{ *view }

// InTransaction tells an upsert whether it reads from a snapshot.
func (h *homeInsert) InTransaction() bool { return h.Tx != nil || h.Foreign != nil }
