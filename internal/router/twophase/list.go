package twophase

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

const tag = db.Background

// ErrReplica says that a server cannot list its branches. A replica's are its source's to finish, and its list of them may be behind.
var ErrReplica = errors.New("the server is read-only")

// A branchRow is one of BranchesTable.
type branchRow struct {
	peer string
	id   ID
}

// list returns the branches in a database that have begun to prepare and have not ended. On MySQL it also returns the rows that
// committed ones have left.
func list(ctx context.Context, conn *sql.Conn, clusterID string, d *cluster.Database) (open []Branch, spent []branchRow, err error) {
	if d.Dialect == db.Postgres {
		open, err = listPrepared(ctx, conn, clusterID, d)
		return open, nil, err
	}
	const query = "SELECT peer, id, decider FROM " + BranchesTable
	// In this order, a branch that commits between the two is not taken for an open one.
	all, err := readAt(ctx, conn, "READ UNCOMMITTED", query+" UNION ALL SELECT 0, '', 0 FROM DUAL WHERE CAST(@@read_only AS CHAR) NOT IN ('0', 'OFF')"+db.NoLimit)
	if len(all) == 0 || err != nil {
		return nil, nil, err
	}
	visible, err := readAt(ctx, conn, "READ COMMITTED", query+db.NoLimit)
	if err != nil {
		return nil, nil, err
	}
	ended := map[string]bool{}
	for _, row := range visible {
		if ended[row[1]] = true; idSyntax.MatchString(row[1]) {
			spent = append(spent, branchRow{row[0], ID(row[1])})
		}
	}
	for _, row := range all {
		if row[1] == "" {
			return nil, nil, ErrReplica
		}
		if decider, err := strconv.Atoi(row[2]); err == nil && row[0] == row[2] && !ended[row[1]] && idSyntax.MatchString(row[1]) {
			open = append(open, Branch{Cluster: clusterID, ID: ID(row[1]), Database: d, Decider: decider})
		}
	}
	return open, spent, nil
}

// readAt runs one query on MySQL at an isolation level, in a session with autocommit.
func readAt(ctx context.Context, conn *sql.Conn, level, query string, args ...any) ([][]string, error) {
	if err := db.ExecAll(ctx, conn, tag+"SET TRANSACTION ISOLATION LEVEL "+level); err != nil {
		return nil, err
	}
	rows, err := db.Texts(ctx, conn, tag+query, args...)
	if err != nil && db.ExecAll(ctx, conn, tag+"COMMIT") != nil { // the level may still be waiting for a transaction
		db.Discard(conn)
	}
	return rows, err
}

func listPrepared(ctx context.Context, q db.Querier, clusterID string, d *cluster.Database) (open []Branch, err error) {
	prefix := gidPrefix(clusterID, d)
	rows, err := db.Texts(ctx, q, tag+"SELECT gid FROM pg_prepared_xacts WHERE database = current_database() AND starts_with(gid, $1) UNION ALL SELECT '' WHERE pg_is_in_recovery()", prefix)
	for _, row := range rows {
		if row[0] == "" {
			return nil, ErrReplica
		}
		fields := strings.Split(strings.TrimPrefix(row[0], prefix), ":")
		if len(fields) != 3 || !idSyntax.MatchString(fields[0]) {
			continue
		}
		if decider, err := strconv.Atoi(fields[1]); err == nil {
			open = append(open, Branch{Cluster: clusterID, ID: ID(fields[0]), Database: d, Decider: decider, gid: row[0]})
		}
	}
	return open, err
}

// AwaitPeers returns once the branches in a database have ended that were open at its call, and have one of some peers.
//
// A decider lets go of its locks before its branches commit. Whoever gets such a lock next calls this before it reads a branch's
// database, or it could find an old row there and lose an update. On MySQL q has to be in no transaction.
func AwaitPeers(ctx context.Context, q db.Querier, clusterID string, d *cluster.Database, peers []int) error {
	if d.Dialect == db.MySQL {
		return awaitRows(ctx, q, peers)
	}
	bits := peerBits(peers)
	var awaited []Branch
	for pause := time.Duration(0); ; pause = min(2*pause+200*time.Microsecond, 20*time.Millisecond) {
		time.Sleep(pause)
		open, err := listPrepared(ctx, q, clusterID, d)
		if errors.Is(err, ErrReplica) {
			return nil
		}
		awaited = slices.DeleteFunc(open, func(b Branch) bool {
			own, _ := strconv.ParseUint(b.gid[strings.LastIndexByte(b.gid, ':')+1:], 16, 64) // one with no peers is not waited for
			return own&bits == 0 || pause > 0 && !slices.ContainsFunc(awaited, func(first Branch) bool { return first.ID == b.ID })
		})
		if len(awaited) == 0 || err != nil {
			return err
		}
	}
}

// awaitRows locks each row for a moment. It goes from the newest to the oldest, so that it never meets a later branch.
func awaitRows(ctx context.Context, q db.Querier, peers []int) error {
	var scans []string
	for _, peer := range append(peers, anyPeer) { // no row has format 0, so none stays locked
		scans = append(scans, fmt.Sprintf("(SELECT 1 FROM %s FORCE INDEX (PRIMARY) WHERE peer = %d AND format = 0 ORDER BY id DESC LIMIT 1 LOCK IN SHARE MODE)", BranchesTable, peer))
	}
	err := Begin(ctx, q, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED", strings.Join(scans, " UNION ALL "), "COMMIT") // that level locks no gaps
	if conn, is := q.(*sql.Conn); is && err != nil && db.ExecAll(ctx, q, "COMMIT") != nil {                              // its next transaction could get the level
		db.Discard(conn)
	}
	if db.IsMissingTable(err) { // then nothing has been prepared
		return nil
	}
	return err
}
