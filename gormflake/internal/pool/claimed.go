package pool

import (
	"cmp"
	"slices"

	"github.com/gormflake/gormflake/gormflake/internal/fill"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/unique"
)

// claim sends a batch whose table has a unique index across databases. The values to claim are read from the SQL that GORM
// builds, so that defaults, serializers and expressions count as the database will get them.
func (b *batch) claim(index *placement.Unique) (undone bool, err error) {
	if err := b.build(); err != nil {
		return false, err
	}
	p := b.view.router.engine.Plan(b.whole.SQL.String())
	if p.Final || p.Claims == nil {
		return false, cmp.Or(p.Refusal, plan.Unknowable(index, "the INSERT cannot be read"))
	}
	args, err := p.Bind(b.whole.Vars)
	if err == nil {
		err = b.view.checkUpsert(b.db.Statement, b.placement.Table, b.placement.First(), p.Claims)
	}
	if err != nil {
		return false, err
	}
	return b.end(unique.Insert(b.db.Statement.Context, &b.placement, p, args, b.send, b.pass))
}

// pass is told of rows that were passed over, in the database of the rows that have their values. A row with a new key has to get
// that of the stored one, which the create callbacks see to once they are told that nothing was inserted.
func (b *batch) pass(d *cluster.Database, rows []int, conn session.Conn) error {
	b.done += len(rows)
	isNew := fill.NewRows(b.db.Statement)
	rows = slices.DeleteFunc(rows, func(i int) bool { return !isNew[b.rows.At(i).Identity()] })
	if len(rows) == 0 {
		return nil
	}
	db := b.partOf(rows)
	db.Statement.ConnPool = &shardInsert{ConnPool: conn, view: b.view, database: d, skipped: db.Statement}
	b.insert(db)
	return db.Error
}
