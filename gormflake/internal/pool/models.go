package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// table returns the sharded table of this name, which may have a schema, or nil.
func (r *Router) table(name string) *placement.Table {
	if t, match := r.Snapshot().Tables.Named(name); match == placement.Sharded {
		return t
	}
	return nil
}

// nameOf returns "table" or "schema.table" for a name as SQL writes it.
func (r *Router) nameOf(quoted string) string {
	schema, table, _ := sqlparse.SplitName(r.Snapshot().Home.Dialect, quoted)
	if schema == "" {
		return table
	}
	return schema + "." + table
}

// tableOf returns the name of a statement's first table.
func (r *Router) tableOf(stmt *gorm.Statement) string {
	if stmt.TableExpr == nil {
		return stmt.Table
	}
	return r.nameOf(stmt.TableExpr.SQL)
}

// A modelPlace is what the router has learnt of a model.
type modelPlace struct {
	// inShards is true of a sharded or a broadcast table.
	inShards bool
	// scattered is true of a many2many table in which the links of one side's row can be in every shard.
	scattered bool
}

// viewFor returns the view for a statement, once its model is on record.
func (r *Router) viewFor(stmt *gorm.Statement) (*view, error) {
	if err := r.checkLateResolver(stmt.DB); err != nil {
		return nil, err
	}
	v := r.viewOfStatement(stmt)
	s := stmt.Schema
	if s == nil || v.unread {
		return v, nil
	}
	stored, known := r.models.Load(s)
	place, _ := stored.(modelPlace)
	if !known {
		if !r.isAbout(stmt, s) {
			return v, nil
		}
		var err error
		place, err = r.learn(stmt.Context, v, s)
		// The engine knows which statements need a pending table to exist.
		if err != nil && !errors.Is(err, cluster.ErrNoTable) {
			return nil, err
		}
		place.inShards = place.inShards || err != nil
	}
	if place.scattered {
		v = v.with(func(v *view) { v.All = true })
	}
	// A hook or a preload inherits the pin, but a model with no shard tag is still at home.
	if v.Pinned != nil && !place.inShards && stmt.SQL.Len() == 0 && r.tableOf(stmt) == s.Table && r.table(s.Table) == nil {
		if atHome := v.with(func(v *view) { v.Pinned, v.PinnedBy = nil, sqltype.NullID{} }); !atHome.needsPin(stmt) {
			return atHome, nil
		}
	}
	return v, nil
}

// needsPin reports whether a model with no shard tag has rows in the shards all the same, as that of a view can.
func (v *view) needsPin(stmt *gorm.Statement) bool {
	_, err := v.router.engine.Route(stmt.Context, &v.Session, "SELECT 1 FROM "+stmt.Quote(stmt.Schema.Table), nil)
	return errors.Is(err, plan.ErrNoShardKey)
}

// isAbout reports whether a statement's schema is that of a table which it uses. GORM also makes one for a struct that
// only receives the result, and that may embed models.
func (r *Router) isAbout(stmt *gorm.Statement, s *schema.Schema) bool {
	if _, err := r.plans.Of(s); err != nil && r.table(s.Table) != nil {
		return false // it has taken its table's name from one of several models
	}
	text := stmt.SQL.String()
	if text == "" && stmt.TableExpr == nil {
		return stmt.Table == s.Table
	}
	if text == "" {
		text = "SELECT 1 FROM " + stmt.TableExpr.SQL
	}
	own := strings.ToLower(s.Table[strings.LastIndexByte(s.Table, '.')+1:])
	return slices.ContainsFunc(r.engine.Plan(text).Statement.Tables, func(t sqlparse.TableName) bool { return t.Name == own })
}

// learn puts a model's table on record if the shards have it, and with it those of the models that it refers
// to: later they may come up in a transaction that already holds the connections that adoption needs.
func (r *Router) learn(ctx context.Context, v *view, s *schema.Schema) (modelPlace, error) {
	if place, ok := r.models.Load(s); ok {
		return place.(modelPlace), nil
	}
	inShards, err := r.claim(ctx, v, s, s.Table)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w (pass the model to AutoMigrate or gormflake.Check at start-up)", err)
	}
	if err != nil {
		return modelPlace{}, err
	}
	scattered, err := isScattered(r.plans, s)
	if err != nil {
		return modelPlace{}, err
	}
	place := modelPlace{inShards, scattered}
	r.models.Store(s, place)
	for _, relation := range relationsOf(s) {
		for _, related := range []*schema.Schema{relation.FieldSchema, relation.JoinTable} {
			if related != nil {
				_, _ = r.learn(ctx, v, related) // its error belongs to a statement that uses it
			}
		}
	}
	return place, nil
}

// Claim checks a model against the records, and adopts its table if the shards have it and it is new. It returns
// the databases that have the table, but for any that has been down since the start.
func (r *Router) Claim(ctx context.Context, s *schema.Schema) ([]*cluster.Database, error) {
	if err := r.Records().FollowMoves(ctx); err != nil {
		return nil, err
	}
	if err := r.Records().Reread(ctx); err != nil {
		return nil, err
	}
	_, err := r.claim(ctx, r.root, s, s.Table)
	t, match := r.Snapshot().Tables.Named(s.Table)
	if match == placement.Unclaimed && err == nil {
		return nil, advice.Unclaimed(s.Table)
	}
	if t == nil {
		return []*cluster.Database{r.Snapshot().Home}, err
	}
	if err == nil {
		err = r.Records().NoticeStrays(ctx, t)
	}
	return slices.DeleteFunc(slices.Clone(r.Snapshot().Holders(t)), (*cluster.Database).IsUnchecked), err
}

// declared is describe, but lets a model tag unique columns in a table that only the record says is sharded.
func (r *Router) declared(s *schema.Schema, name string) (*placement.Table, error) {
	want, err := describe(r.plans, s, name)
	if own, _ := r.plans.Of(s); want == nil && err == nil && len(own.Rules.Required)+len(own.Rules.PerShard) > 0 && r.table(name) != nil {
		known := *r.table(name)
		known.Rules = own.Rules
		return &known, nil
	}
	return want, err
}

// claim tells the engine where a model says that a table belongs.
func (r *Router) claim(ctx context.Context, v *view, s *schema.Schema, name string) (inShards bool, err error) {
	want, err := r.declared(s, name)
	if err != nil {
		return false, err
	}
	if known, _ := r.Snapshot().Tables.Named(name); want != nil && known != nil && known.Pending && router.Made(&v.Session, known) {
		return true, nil
	}
	if want == nil {
		return false, r.disown(ctx, v, name)
	}
	_, err = router.Declare(ctx, &v.Session, *want)
	return true, err
}

// disown tells the engine that a model has no tag. The first time, that looks whether the shards have gained the table.
func (r *Router) disown(ctx context.Context, v *view, name string) error {
	ctx, cancel := v.Aside(ctx)
	defer cancel()
	if _, checked := r.models.Load(checkedTable(name)); checked || name == "" { // an anonymous struct has no table
		return v.Records().Disown(ctx, name)
	}
	err := v.Records().CheckUntagged(ctx, name)
	if err == nil {
		r.models.Store(checkedTable(name), modelPlace{})
	}
	return err
}

// A checkedTable is the key, among the router's models, of an untagged table that it has looked for in the shards.
type checkedTable string

// Placement returns where a model's table is, by its tags and by the records. It is nil for one of the home database. The router
// may be nil.
func Placement(r *Router, plans *model.Registry, s *schema.Schema) (*placement.Table, error) {
	want, err := describe(plans, s, s.Table)
	if r == nil || err != nil {
		return want, err
	}
	known, _ := r.Snapshot().Tables.Named(s.Table)
	if known == nil {
		return want, nil
	}
	own, err := plans.Of(s)
	if err != nil {
		return nil, err
	}
	t := *known
	review, _ := r.Snapshot().Tables.Review(t.Name)
	t.Rules = review.Stored.With(own.Rules)
	return &t, nil
}
