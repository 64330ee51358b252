// Package auditor compares GORM's models with their tables. Package verify judges what holds across databases.
package auditor

import (
	"context"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/pool"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	dbschema "github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/verify"
)

// Config is the plugin's state for one database.
type Config struct {
	Plans   *model.Registry
	Catalog *catalog.Cache
	// Router is nil without shards.
	Router *pool.Router
}

// A subject is a model, and its table as one database has it.
type subject struct {
	plan *model.Plan
	name string
	// placement is nil for a table of the home database.
	placement *placement.Table
	database  *cluster.Database
	table     dbschema.Table
}

type auditor struct {
	Config
	db       *gorm.DB
	home     *cluster.Database
	subjects []subject
	// keys are the foreign keys of each database that a subject was read in.
	keys     map[*cluster.Database][]dbschema.ForeignKey
	findings []verify.Violation
}

// Run returns the findings on some models, in their order.
func Run(db *gorm.DB, c Config, schemas []*schema.Schema) ([]verify.Violation, error) {
	ctx := db.Statement.Context
	a := &auditor{Config: c, db: db, keys: map[*cluster.Database][]dbschema.ForeignKey{}}
	if err := a.findHome(ctx); err != nil {
		return nil, err
	}
	for _, s := range schemas {
		if err := a.read(ctx, s); err != nil {
			return nil, err
		}
	}
	for _, s := range a.subjects {
		if err := a.compareShards(ctx, s); err != nil {
			return nil, err
		}
		if err := a.judgeIndexes(ctx, s); err != nil {
			return nil, err
		}
		a.judgeDeclaredKeys(s)
		if s.table.Columns != nil {
			a.judgeWidths(s)
			a.judgeCounters(s)
		}
	}
	a.judgeStoredKeys()
	return a.findings, nil
}

func (a *auditor) findHome(ctx context.Context) error {
	if a.Router != nil {
		a.home = a.Router.Snapshot().Home
		return a.Router.Refresh(ctx)
	}
	pool, err := a.db.DB()
	if err == nil {
		a.home, err = cluster.Connect(ctx, pool, placement.HomeName)
	}
	return err
}

func (a *auditor) add(f verify.Violation) {
	if !slices.Contains(a.findings, f) {
		a.findings = append(a.findings, f)
	}
}

func (a *auditor) find(kind, name, problem, remedy string) {
	a.add(verify.Violation{Kind: kind, Name: name, Problem: problem, Remedy: remedy})
}

func (a *auditor) read(ctx context.Context, model *schema.Schema) (err error) {
	s := subject{name: model.Table, database: a.home}
	if s.plan, err = a.Plans.Of(model); err != nil {
		return err
	}
	if s.placement, err = pool.Placement(a.Router, a.Plans, model); err != nil {
		a.find("model", s.name, strings.TrimPrefix(err.Error(), "gormflake: "), "")
		return nil
	}
	if a.Router != nil && s.placement != nil && !s.placement.Broadcast {
		s.database = a.Router.Snapshot().Shards[0]
	}
	if s.table, err = dbschema.ReadTable(ctx, s.database.Pool, a.home.Dialect, s.name); err != nil {
		return s.database.Blame(err)
	}
	for _, d := range []*cluster.Database{a.home, s.database} {
		if _, known := a.keys[d]; !known {
			if a.keys[d], err = dbschema.ForeignKeys(ctx, d.Pool, d.Dialect); err != nil {
				return d.Blame(err)
			}
		}
	}
	a.subjects = append(a.subjects, s)
	return nil
}

func (a *auditor) compareShards(ctx context.Context, s subject) error {
	if a.Router == nil || s.placement == nil {
		if s.table.Columns == nil {
			a.find("table", s.name, "the table is missing", "Run AutoMigrate")
		}
		return nil
	}
	snapshot := a.Router.Snapshot()
	differences, _, err := verify.CompareShapes(ctx, a.Router.Records(), snapshot.Holders(s.placement), s.placement)
	for _, d := range differences {
		a.find("table", s.name, "in database "+d.Database.Name+" "+d.Problem, "Run AutoMigrate, or change that database through gormflake.OnShard")
	}
	return err
}

// placementOf returns that of any table, by its model or else by the record.
func (a *auditor) placementOf(table string) *placement.Table {
	if at := slices.IndexFunc(a.subjects, func(s subject) bool { return strings.EqualFold(s.name, table) }); at >= 0 {
		return a.subjects[at].placement
	}
	for _, s := range a.subjects {
		for _, k := range pool.References(a.Router, a.Plans, s.plan.Schema) {
			if strings.EqualFold(k.Parent, table) {
				return k.To
			}
		}
	}
	if a.Router == nil {
		return nil
	}
	t, _ := a.Router.Snapshot().Tables.Named(table)
	return t
}

func sameColumns(a, b []string) bool { return slices.EqualFunc(a, b, strings.EqualFold) }
