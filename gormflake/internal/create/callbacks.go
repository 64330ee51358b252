// Package create holds the callbacks that give new rows their IDs.
//
// A statement passes through three steps. The first runs before every other callback and fills the
// IDs, so that hooks and associations see them. The second wraps GORM's INSERT. The last takes back
// the IDs of rows that surely were not written.
package create

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/source"
	"github.com/gormflake/gormflake/sqltype"
)

const (
	insertCallback = "gorm:create"
	openCallback   = "gorm:begin_transaction"
	commitCallback = "gorm:commit_or_rollback_transaction"
	beginCallback  = "gormflake:begin"
	settleCallback = "gormflake:settle"

	// stateKey holds a statement's state among its clauses, which costs less than Settings.
	stateKey = "gormflake:state"
	// parentKey holds it among the Settings too, which GORM copies to the statements of associations.
	parentKey = "gormflake:parent"
)

// Callbacks are the plugin's create callbacks for one database.
type Callbacks struct {
	Plans    *model.Registry
	Source   *source.Source
	Tables   *catalog.Cache
	Router   Router // nil without shards
	Handover bool   // a migration is expected

	batches   batchTracker
	assigners assigners
	warned    sync.Map // the quoted names of tables whose counter has been logged
}

// A Router places new rows in several databases.
type Router interface {
	// ShardKey returns the field of s by which the statement's table is sharded, or nil.
	ShardKey(stmt *gorm.Statement, s *schema.Schema) (*model.Field, error)
	// Accepts reports whether the statement can take a row with this new shard key.
	Accepts(stmt *gorm.Statement, key sqltype.ID) bool
	// Spread calls insert for the rows of each database. It reports whether a failure has undone them all.
	Spread(db *gorm.DB, insert func(*gorm.DB)) (undone bool)
}

// state follows one statement from its first callback to its last.
type state struct {
	ledger
	plan   *model.Plan
	parent *state // the statement that is saving this one as an association

	shardKey *model.Field // set if the primary key is generated in this field's slot
	assigned bool         // the database assigns the primary key
	step     int64        // of its counter, if it does
	guarded  atomic.Bool  // an INSERT IGNORE has been sent as an upsert
	sharded  bool         // the router places the rows
	late     bool         // the hooks have run
	early    []fill       // the keys of belongs-to parents that GORM has not saved yet
}

// Build makes a state a clause.Expression.
func (*state) Build(clause.Builder) {}

func stateOf(stmt *gorm.Statement) *state {
	st, _ := stmt.Clauses[stateKey].Expression.(*state)
	return st
}

// Register installs the callbacks.
func (c *Callbacks) Register(db *gorm.DB) error {
	create, update := db.Callback().Create(), db.Callback().Update()
	insert := create.Get(insertCallback)
	if insert == nil {
		return errors.New("gormflake: the database has no gorm:create callback")
	}
	err := errors.Join(
		create.Before("*").Register(beginCallback, c.beginCreate),
		create.Replace(insertCallback, c.prepare(c.write(insert))),
		update.Before("*").Register(beginCallback, c.beginUpdate),
	)
	if open := create.Get(openCallback); open != nil {
		err = errors.Join(err, create.Replace(openCallback, withoutState(open)))
	}
	if commit := create.Get(commitCallback); commit != nil {
		return errors.Join(err, create.Replace(commitCallback, c.settle(commit)), update.Replace(commitCallback, c.settle(commit)))
	}
	// SkipDefaultTransaction in the configuration leaves that callback out.
	settle := c.settle(func(*gorm.DB) {})
	return errors.Join(err, create.Register(settleCallback, settle), update.Register(settleCallback, settle))
}

// withoutState hides the state from a callback. GORM copies the clauses to open a transaction, and a map
// with one entry costs a kilobyte more than an empty one.
func withoutState(next func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		st := stateOf(db.Statement)
		delete(db.Statement.Clauses, stateKey)
		if next(db); st != nil {
			db.Statement.Clauses[stateKey] = clause.Clause{Expression: st}
		}
	}
}

func (c *Callbacks) beginCreate(db *gorm.DB) {
	if db.Error != nil {
		return
	}
	stmt := db.Statement
	plan, err := c.planOf(stmt)
	if plan == nil {
		db.AddError(err)
		return
	}
	st := begin(stmt, plan)
	if db.AddError(c.chooseAssigner(db, st)) != nil {
		return
	}
	if db.AddError(c.findShardKey(stmt, st)) == nil && len(plan.Auto) > 0 {
		db.AddError(c.fill(db, st))
	}
}

func (c *Callbacks) findShardKey(stmt *gorm.Statement, st *state) error {
	key := st.plan.Shard
	if c.Router != nil {
		recorded, err := c.Router.ShardKey(stmt, st.plan.Schema)
		if err != nil {
			return err
		}
		key = cmp.Or(key, recorded)
		st.sharded = key != nil
	}
	if id := st.plan.SnowflakeKey(); key != nil && id != nil && id.Field != key.Field && c.Source.Shardable() {
		st.shardKey = key
	}
	return nil
}

// beginUpdate is there for the new rows that an update can save as associations.
func (c *Callbacks) beginUpdate(db *gorm.DB) {
	if db.Error != nil || db.Statement.Schema == nil {
		return
	}
	// A wrong tag is reported where it matters, on Create.
	if plan, _ := c.Plans.Of(db.Statement.Schema); plan != nil && plan.HasAssociations {
		begin(db.Statement, plan)
	}
}

func (c *Callbacks) planOf(stmt *gorm.Statement) (*model.Plan, error) {
	if stmt.Schema == nil {
		return c.Plans.OfTable(stmt.Table), nil
	}
	plan, err := c.Plans.Of(stmt.Schema)
	if err == nil && stmt.Table != stmt.Schema.Table && !stmt.DryRun {
		c.Plans.Note(stmt.Table, plan)
	}
	return plan, err
}

func begin(stmt *gorm.Statement, plan *model.Plan) *state {
	st := &state{plan: plan}
	st.listed = st.firstFill[:0]
	if parent, ok := stmt.Settings.Load(parentKey); ok {
		st.parent = parent.(*state)
	}
	if plan.HasAssociations {
		stmt.Settings.Store(parentKey, st)
	}
	stmt.Clauses[stateKey] = clause.Clause{Expression: st}
	return st
}

func (st *state) end(stmt *gorm.Statement) {
	delete(stmt.Clauses, stateKey)
	switch {
	case !st.plan.HasAssociations:
	case st.parent != nil:
		stmt.Settings.Store(parentKey, st.parent)
	default:
		stmt.Settings.Delete(parentKey)
	}
}
