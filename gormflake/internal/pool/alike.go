package pool

import (
	"slices"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

// GORM asks some twenty questions to learn that a table needs no change, and can ask only one database at a time. So AutoMigrate
// reads the table's definition in all of them at once, and lets GORM try one. If that changes nothing, any database with the same
// definition needs nothing either.

// outdated returns the databases in which a table may need a change. It has let migrate work on the first already.
func (m shardMigrator) outdated(t target, migrate func(target) error) ([]*cluster.Database, error) {
	if len(t.databases) < 3 || m.view.Tx != nil || m.db.DryRun {
		return t.databases, nil
	}
	ctx, prints := m.db.Statement.Context, make([]string, len(t.databases))
	err := cluster.Each(t.databases, func(i int, d *cluster.Database) (err error) {
		prints[i], err = schema.Fingerprint(ctx, d.Pool, d.Dialect, t.name)
		return err
	})
	if err != nil || prints[0] == "" {
		return t.databases, nil //nolint:nilerr // GORM meets the same fault, and says it in the usual way
	}
	first, rest := t, t.databases[1:]
	first.databases = t.databases[:1]
	if err := migrate(first); err != nil {
		return nil, err
	}
	if after, _ := schema.Fingerprint(ctx, t.databases[0].Pool, t.databases[0].Dialect, t.name); after != prints[0] {
		return rest, nil
	}
	home := m.router.Snapshot().Home
	return slices.DeleteFunc(slices.Clone(rest), func(d *cluster.Database) bool {
		// The home's copy of a broadcast table has foreign keys of its own.
		return prints[slices.Index(t.databases, d)] == prints[0] && (!t.broadcast || d != home)
	}), nil
}
