package broadcast

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
)

// Whoever writes a broadcast table locks the cluster's entry, at home and then in each shard, so that writers follow each other in
// one order everywhere. A mover has to write that entry to announce a cut-over. It therefore waits for the writers that have begun,
// and later ones wait for it, while it gives the targets their copies.

// lockCopies takes that lock in one database, and returns its record.
func lockCopies(ctx context.Context, a cluster.Access) (placement.Record, error) {
	// A write, since PostgreSQL then fails a transaction whose snapshot is from before the last holder's.
	query := "UPDATE " + placement.TableName + " SET format = format WHERE name = '" + placement.ClusterEntry + "' RETURNING body"
	if a.Dialect == db.MySQL {
		query = "SELECT body FROM " + placement.TableName + " WHERE name = '" + placement.ClusterEntry + "' FOR UPDATE"
	}
	rows, err := a.Texts(ctx, query)
	if err != nil {
		return placement.Record{}, err
	} else if len(rows) == 0 {
		return placement.Record{}, placement.ErrNoRecord
	}
	return placement.Entries{placement.ClusterEntry: rows[0][0]}.Record()
}

// Recopy makes every copy of a broadcast table equal to the home's, and returns the first failure. Unless it is told to overwrite
// them, it leaves the copies alone that may have what the home has lost: those with a higher count of writes, or with extra
// rows that the home is not known to have deleted.
func Recopy(ctx context.Context, k cluster.Keeper, name string, overwrite bool) error {
	if overwrite {
		return recopy(ctx, k, name, k.Snapshot().Copies(), rowcopy.Delete)
	}
	return recopy(ctx, k, name, k.Snapshot().Copies(), rowcopy.Refuse)
}

// recopy is Recopy for some copies, with an action for such extra rows. With Keep it touches only a copy that is behind.
func recopy(ctx context.Context, k cluster.Keeper, name string, copies []*cluster.Database, action rowcopy.Action) error {
	var failures []error
	s := k.Snapshot()
	err := k.Home().Transact(ctx, func(home *sql.Tx) error {
		switch r, err := lockCopies(ctx, s.Home.In(home)); {
		case err != nil:
			return err
		case r.Next != nil || r.Generation > s.Generation():
			return cluster.ErrSwitching
		}
		t, err := rowcopy.Open(ctx, home, s.Home.Dialect, name)
		if err != nil {
			return err
		} else if t == nil {
			return cluster.ErrNoTable
		}
		truth, err := t.Read(ctx, home, rowcopy.Scope{Latest: true})
		if err != nil {
			return err
		}
		count, err := WriteCount(ctx, s.Home.In(home), name, true)
		if err != nil {
			return err
		}
		copyTo := func(d *cluster.Database, tx *sql.Tx) error {
			if _, err := lockCopies(ctx, d.In(tx)); err != nil {
				return err
			}
			own, err := WriteCount(ctx, d.In(tx), name, true)
			if err != nil {
				return err
			}
			extras := rowcopy.Always(action)
			switch {
			case own < count:
				if extras, err = missedDeletions(ctx, s.Home.In(home), name, own, extras); err != nil {
					return err
				}
			case action == rowcopy.Keep:
				return nil
			case own > count && action != rowcopy.Delete:
				if differences, err := t.Compare(ctx, tx, truth); err != nil || differences != nil {
					return cmp.Or(err, ErrHomeBehind)
				}
			}
			if _, err := t.Copy(ctx, tx, truth, extras); err != nil || own == count {
				return err
			}
			return setWriteCount(ctx, d.In(tx), name, count)
		}
		failures = nil
		for _, d := range copies {
			err := k.At(d).Transact(ctx, func(tx *sql.Tx) error { return copyTo(d, tx) })
			if db.IsMissingTable(err) {
				err = cluster.ErrNoTable
			}
			if err != nil {
				failures = append(failures, d.Blame(err))
			}
		}
		return nil
	})
	if err == nil && failures != nil {
		return failures[0]
	}
	return s.Home.Blame(err)
}

// CheckCascades refuses a broadcast table whose rows a foreign key can change at home, unless it does so in every copy too.
func CheckCascades(ctx context.Context, k cluster.Keeper, table string) error {
	s := k.Snapshot()
	acting := func(d *cluster.Database) ([]schema.ForeignKey, error) {
		keys, err := cluster.Ask(ctx, k.At(d), func(q db.Querier) ([]schema.ForeignKey, error) { return schema.ForeignKeys(ctx, q, d.Dialect) })
		return slices.DeleteFunc(keys, func(key schema.ForeignKey) bool { return !key.Acts() || !strings.EqualFold(key.Child, table) }), err
	}
	atHome, err := acting(s.Home)
	if err != nil || len(atHome) == 0 {
		return s.Home.Blame(err)
	}
	return cluster.Each(s.Copies(), func(_ int, d *cluster.Database) error {
		own, err := acting(d)
		for _, key := range atHome {
			if err == nil && !slices.ContainsFunc(own, key.ActsLike) {
				err = CascadeError{key}
			}
		}
		if err != nil && db.IsMissingTable(k.At(d).Probe(ctx, table)) {
			return cluster.ErrNoTable
		}
		return err
	})
}

// A CascadeError names a foreign key that only the home database has.
type CascadeError struct{ Key schema.ForeignKey }

func (e CascadeError) Error() string {
	return fmt.Sprintf("the foreign key %s can change the broadcast table's rows at home, and the shard has no such key, so its copy would be left behind. "+
		"Make %s a broadcast table too and give the shards the key, as a relation in the models does, or take the cascade off", e.Key.ID(), e.Key.Parent)
}

// Unwrap makes it a kind of ErrCannotEnforce.
func (CascadeError) Unwrap() error { return placement.ErrCannotEnforce }

// CheckTriggers refuses a broadcast table that a trigger of another table writes in the home database.
func CheckTriggers(ctx context.Context, k cluster.Keeper, table string) error {
	s := k.Snapshot()
	if s.IsOneDatabase() {
		return nil
	}
	programs, err := cluster.Ask(ctx, k.Home(), func(q db.Querier) ([]schema.Program, error) { return schema.Programs(ctx, q, s.Home.Dialect) })
	if err != nil {
		return s.Home.Blame(err)
	}
	return cluster.CheckTriggers(s.Home.Dialect, programs, s.Home.Knowing(placement.Table{Name: table, Broadcast: true}))
}

// FillCopies gives each shard the home database's rows of a table that is not on record yet. Again is for the second pass, which
// also takes out the rows that have been deleted at home alone since the first.
func FillCopies(ctx context.Context, k cluster.Keeper, table string, again bool) error {
	if again {
		return Recopy(ctx, k, table, true)
	}
	err := CheckCascades(ctx, k, table)
	if err == nil {
		err = CheckTriggers(ctx, k, table)
	}
	if err == nil {
		err = Recopy(ctx, k, table, false)
	}
	switch {
	case errors.Is(err, rowcopy.ErrExtraRows):
		return fmt.Errorf("%w: %w. Put that row in the home database, or delete it from the shard", cluster.ErrMismatch, err)
	case errors.Is(err, ErrHomeBehind):
		return fmt.Errorf("%w: %w. Make the rows of %s equal in the home database and that shard", cluster.ErrMismatch, err, table)
	}
	return err
}

// FollowChange is called after DDL on a table, since a new column's default may have given each copy another value.
func FollowChange(ctx context.Context, k cluster.Keeper, table string) error {
	if err := errors.Join(k.AwaitSwitch(ctx), k.Refresh(ctx)); err != nil {
		return err
	}
	err := Recopy(ctx, k, table, false)
	if errors.Is(err, rowcopy.ErrExtraRows) || errors.Is(err, ErrHomeBehind) {
		slog.WarnContext(ctx, "gormflake: a broadcast table's copies differ: run gormflake verify", "table", table, "error", err)
		return nil
	}
	return err
}
