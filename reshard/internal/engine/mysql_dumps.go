package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// A dump lists the tables and views, and then takes them in the order of their names. If it finds a tombstone where it has listed a
// table, it writes no rows and succeeds. So during a move a source has a view whose name comes after all of its sharded tables. That
// goes before the first tombstone is made, and a dump which has listed it then fails for want of it.

// lastViews are two names for that view. The second also follows those that start with no ASCII letter.
var lastViews = []string{"~gormflake_moving", "\uffee~gormflake_moving"}

func (e *mysql) createLastView(ctx context.Context, s *Schema) error {
	name := lastViews[0]
	if slices.ContainsFunc(s.Names(), func(table string) bool { return table > name }) {
		name = lastViews[1]
	}
	return e.link.Conn.WithinASecond(ctx, "CREATE OR REPLACE SQL SECURITY INVOKER VIEW "+quote(name)+" AS SELECT 1 AS one")
}

func (e *mysql) dropLastView(ctx context.Context) error {
	return e.link.Conn.WithinASecond(ctx, "DROP VIEW IF EXISTS "+db.MySQL.QuoteAll("", lastViews))
}

var unseenDumps = Concern{"rights", "PROCESS",
	"the account lacks PROCESS ON *.* in a source, so switch cannot wait for a dump that began before copy, and that dump would lack the rows that move",
	"Grant that, or make sure that no such dump is running at the switch", BlocksUnlessAccepted}

// checkOlderDumps puts off the cut-over while a transaction is open that is older than that view. Only PROCESS shows those.
func (e *mysql) checkOlderDumps(ctx context.Context) error {
	if !e.grants.Allow("PROCESS", schema.Name{}) {
		return nil
	}
	sessions, err := db.Values[string](ctx, e.link.Conn, `SELECT p.id FROM information_schema.innodb_trx JOIN information_schema.processlist p ON p.id = trx_mysql_thread_id
		WHERE p.db = DATABASE() AND p.id <> CONNECTION_ID() AND trx_started < (SELECT CONVERT_TZ(create_time, '+00:00', 'SYSTEM')
			FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '`+LogTable+"')")
	if len(sessions) > 0 {
		return fmt.Errorf("%w: session %s has a transaction from before the copy. If that is a dump, it would lack the rows that move", admin.ErrLocked, strings.Join(sessions, ", "))
	}
	return err
}
