// Package fill holds the callbacks that give new rows their IDs.
//
// A statement passes through three steps. The first runs before every other callback and fills the
// IDs, so that hooks and associations see them. The second wraps GORM's INSERT. The last takes back
// the IDs of rows that surely were not written.
package fill

import (
	"cmp"
	"errors"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/source"
	"github.com/gormflake/gormflake/internal/placement"
)

const (
	insertCallback = "gorm:create"
	commitCallback = "gorm:commit_or_rollback_transaction"
	beginCallback  = "gormflake:begin"
	settleCallback = "gormflake:settle"

	// stateKey holds a statement's state among its Settings, which GORM copies to the statements of associations.
	stateKey = "gormflake:state"
)

// Callbacks are the plugin's create callbacks for one database.
type Callbacks struct {
	Plans     *model.Registry
	Source    *source.Source
	Tables    *catalog.Cache
	Router    Router // nil without shards
	Assigners *handover.Assigners
	// Assignable is set for a server that lets an upsert assign only some columns. It returns one of them, or "".
	Assignable func(*schema.Schema) string

	batches batchTracker
}

// A Router places new rows in several databases.
type Router interface {
	// ShardKey returns the field of s by which the statement's table is sharded, or nil.
	ShardKey(stmt *gorm.Statement, s *schema.Schema) (*model.Field, error)
	// Slots returns the slots in which the statement can take a row with a new shard key.
	Slots(stmt *gorm.Statement) placement.Slots
	// RehearsalAllows reports whether a rehearsal lets the statement go on in spite of an error.
	RehearsalAllows(stmt *gorm.Statement, err error) bool
	// Spread calls insert for the rows of each database. It reports whether a failure has undone them all.
	Spread(db *gorm.DB, insert func(*gorm.DB)) (undone bool)
}

// state follows one statement from its first callback to its last.
type state struct {
	ledger
	stmt   *gorm.Statement
	plan   *model.Plan
	config *gorm.Config // of its session
	parent *state       // the statement that is saving this one as an association

	shardKey *model.Field      // set if the primary key is generated in this field's slot
	assigner handover.Assigner // the table's, as the statement has found it
	ordered  bool              // see Assigner.KeepsRowOrder
	placedBy *model.Field      // the shard key, if the router places the rows
	sending  bool              // the INSERT is on its way, perhaps as copies of the statement for several databases
	late     bool              // the hooks have run
	early    []fill            // the keys of belongs-to parents that GORM has not saved yet
}

// assigned reports whether the database assigns the primary key.
func (st *state) assigned() bool { return st.assigner.Mode == handover.ByDatabase }

// latestState returns the statement's own state, or else that of the statement which is saving it as an association.
func latestState(stmt *gorm.Statement) *state {
	stored, _ := stmt.Settings.Load(stateKey)
	st, _ := stored.(*state)
	return st
}

// stateOf returns the statement's own state, or nil.
func stateOf(stmt *gorm.Statement) *state {
	if st := latestState(stmt); st != nil && (st.stmt == stmt || st.sending) {
		return st
	}
	return nil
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
	if commit := create.Get(commitCallback); commit != nil {
		return errors.Join(err, create.Replace(commitCallback, c.settle(commit)), update.Replace(commitCallback, c.settle(commit)))
	}
	// SkipDefaultTransaction in the configuration leaves that callback out.
	settle := c.settle(func(*gorm.DB) {})
	return errors.Join(err, create.Register(settleCallback, settle), update.Register(settleCallback, settle))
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
	if c.Router == nil && len(plan.Auto) == 0 && plan.Shard == nil && plan.Borrowed == nil && !plan.HasAssociations {
		return // nothing is filled, placed or taken back, so the statement needs no state
	}
	st := begin(stmt, plan)
	if db.AddError(c.findShardKey(stmt, st)) != nil || len(plan.Auto) == 0 {
		return
	}
	if st.assigner, err = c.Assigners.ForInsert(db, plan, st.placedBy != nil); db.AddError(err) == nil {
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
		key, st.placedBy = cmp.Or(key, recorded), recorded
	}
	if id := st.plan.SnowflakeKey(); key != nil && id != nil && id.Field != key.Field && c.Source.Layout().Shardable() {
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
	st := &state{stmt: stmt, plan: plan, config: stmt.Config}
	if parent := latestState(stmt); parent != nil && parent.stmt != stmt {
		st.parent = parent
	}
	stmt.Settings.Store(stateKey, st)
	return st
}

func (st *state) end(stmt *gorm.Statement) {
	if st.parent != nil {
		stmt.Settings.Store(stateKey, st.parent)
	} else {
		stmt.Settings.Delete(stateKey)
	}
}
