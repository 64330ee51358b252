package tovitess

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
	"github.com/gormflake/gormflake/internal/schema"
)

// A site is a database, with the connection on which a step changes it.
type site struct {
	*cluster.Database
	conn *admin.Conn
}

// sites are all the databases of a cluster, for the one step that may change them.
type sites struct {
	home   site
	shards []site
	// entries are the home database's, as they were once no other step could run.
	entries  placement.Entries
	record   placement.Record
	patience admin.Patience
}

// lockHome connects to the home database, and takes the lock that a move takes too. Close the result, also after an error.
func lockHome(ctx context.Context, home *cluster.Database, patience admin.Patience) (*sites, error) {
	s := &sites{home: site{Database: home}, patience: patience}
	if home.Dialect != db.MySQL {
		return s, errors.New("only MySQL's databases can be handed to Vitess")
	}
	var err error
	if s.home.conn, err = admin.Open(ctx, home.Pool, db.MySQL, admin.Versions{}); err != nil {
		return s, home.Blame(err)
	}
	if locked, err := s.home.conn.LockRun(ctx, "mover"); err != nil {
		return s, home.Blame(err)
	} else if !locked {
		return s, errors.New("another gormflake vitess or gormflake reshard is running. " + admin.BusyAdvice)
	}
	if s.entries, err = home.On(nil).Read(ctx); err == nil {
		s.record, err = s.entries.Record()
	}
	return s, home.Blame(err)
}

func (s *sites) addShards(ctx context.Context, shards ...*cluster.Database) error {
	for _, d := range shards {
		conn, err := admin.Open(ctx, d.Pool, db.MySQL, admin.Versions{})
		if err != nil {
			return d.Blame(err)
		}
		s.shards = append(s.shards, site{d, conn})
	}
	return nil
}

func (s *sites) all() []site { return append(slices.Clip(s.shards), s.home) }

func (s *sites) close() {
	for _, d := range s.all() {
		if d.conn != nil {
			d.conn.Close()
		}
	}
}

func (s *sites) withIndex(index int) (site, error) {
	for _, d := range s.all() {
		if d.Index == index {
			return d, nil
		}
	}
	return site{}, fmt.Errorf("database %s is no longer one of the cluster's", s.record.NameOf(index))
}

// settle finishes the transactions that routers have left prepared in a database.
func (s *sites) settle(ctx context.Context, d site) error {
	find := func(_ context.Context, index int) (*cluster.Database, error) {
		decider, err := s.withIndex(index)
		return decider.Database, err
	}
	_, err := twophase.Resolver{Cluster: s.record.ID, Find: find}.Settle(ctx, d.Database)
	return err
}

// change runs DDL on a table, and holds up its users only briefly.
func (s *sites) change(ctx context.Context, d site, table, statement string) error {
	return d.Blame(s.patience.Try(ctx, func(wait time.Duration) (string, error) {
		err := d.conn.Briefly(ctx, wait, statement)
		if !errors.Is(err, admin.ErrLocked) {
			return "", err
		}
		return "an open transaction on " + table + " in database " + d.Name, errors.Join(err, s.settle(ctx, d))
	}))
}

func (d site) triggerNames(ctx context.Context) (map[string][]string, error) {
	names, err := schema.TriggerNames(ctx, d.conn, db.MySQL, schema.VitessTriggerPrefix, false)
	return names, d.Blame(err)
}

// setTriggers gives a database these triggers, and then takes away the handover's other ones.
func (s *sites) setTriggers(ctx context.Context, d site, definer string, want ...trigger) error {
	extra, err := d.triggerNames(ctx)
	if err != nil {
		return err
	}
	for _, t := range want {
		if at := slices.Index(extra[t.table], t.name()); at >= 0 {
			extra[t.table] = slices.Delete(extra[t.table], at, at+1)
		} else if err := s.change(ctx, d, t.table, t.create(definer)); err != nil {
			return err
		}
	}
	for _, table := range slices.Sorted(maps.Keys(extra)) {
		for _, name := range extra[table] {
			if err := s.change(ctx, d, table, "DROP TRIGGER IF EXISTS "+db.MySQL.Quote(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// hasSession reports whether a user is connected to the database. Known is false if this account may not see that.
func (d site) hasSession(ctx context.Context, user string) (has, known bool, err error) {
	grants, err := schema.ReadGrants(ctx, d.conn)
	if err != nil || !grants.Allow("PROCESS", schema.Name{}) {
		return false, false, d.Blame(err)
	}
	rows, err := db.Texts(ctx, d.conn, "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND user = "+db.MySQLString(user)+" LIMIT 1")
	return len(rows) > 0, true, d.Blame(err)
}

// hostsOf returns the hosts for which a server has a user.
func hostsOf(ctx context.Context, q db.Querier, user string) ([]string, error) {
	return db.Values[string](ctx, q, "SELECT host FROM mysql.user WHERE user = ?", user)
}
