// Package twophase has what makes a commit in several databases atomic: the names and statements of the servers' own two-phase
// commit, the rows that record its outcome, and the resolver that finishes what a dead process has left.
//
// One written database is the decider, and each other one has a branch. A writer inserts a decision row inside the decider's
// transaction, then prepares the branches, then commits the decider, and then the branches. A resolver that finds a branch inserts
// an "abort" row under the same key. That waits while the decider is open, meets the writer's row if the decider has committed, and
// succeeds only if it has rolled back. docs/internals.md has the whole argument.
//
// A writer whose decider's commit fails asks in the same way, and returns ErrOutcomeUnknown if it cannot tell. One that is paused in its
// commit has its session ended by the server after 3 s. Resolvers leave a read-only server alone, and go on once it is promoted.
//
// A decision row is deleted only when no branch needs it. A resolver reads the rows first, then lists the branches, and keeps a row if it
// has a branch or if one of its databases did not answer.
//
// The decider frees its locks before the branches commit. So a transaction that takes a lock in one database, and then reads another,
// first waits for the branches there that the lock may have protected. That is why a branch names its peers.
package twophase

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

const (
	// DecisionsTable has a row for each transaction that this database has decided, until its branches have ended.
	DecisionsTable = "gormflake_decisions"
	// BranchesTable is how MySQL's branches are found, since XA RECOVER takes a privilege of its own. A branch inserts rows
	// there, which only READ UNCOMMITTED shows until it has committed.
	BranchesTable = "gormflake_branches"

	format = 1

	// anyPeer stands in BranchesTable for the peers of a branch that has more than maxPeers.
	anyPeer  = -2
	maxPeers = 8
)

// An ID names one transaction, and is never used again. It starts with the time, which keeps the tables' keys in order.
type ID string

// NewID returns one for a transaction that is about to span databases.
func NewID() ID { return ID(fmt.Sprintf("%012x%s", time.Now().UnixMilli(), rand.Text()[:16])) }

var idSyntax = regexp.MustCompile(`^[0-9a-f]{12}[A-Z2-7]{16}$`)

// Time returns when the ID was made, by its writer's clock. No outcome depends on it.
func (id ID) Time() time.Time {
	milliseconds, _ := strconv.ParseInt(string(id[:12]), 16, 64) // the syntax has been checked
	return time.UnixMilli(milliseconds)
}

// A Branch is a transaction's part in one database.
type Branch struct {
	Cluster  string
	ID       ID
	Database *cluster.Database
	// Decider is the index of the database that has the decision row.
	Decider int
	// Peers are the indexes of the databases whose locks may protect this one's rows. They include the decider.
	Peers []int

	// gid is the name on PostgreSQL, of a branch that was found there.
	gid string
}

// XID returns the branch's name on MySQL. Names are shared by a whole server, so it has the database too.
func (b Branch) XID() string { return fmt.Sprintf("'gormflake:%s','%d'", b.ID, b.Database.Index) }

// gidPrefix starts the names of all the branches in one PostgreSQL database.
func gidPrefix(clusterID string, d *cluster.Database) string {
	return fmt.Sprintf("gormflake:%d:%s:%d:", format, clusterID, d.Index)
}

// peerBits has a bit for each of some databases, to fit them into a name. Those that share a bit only wait for each other needlessly.
func peerBits(peers []int) (bits uint64) {
	for _, index := range peers {
		bits |= 1 << (uint(index) % 64)
	}
	return bits
}

func (b Branch) quotedGID() string {
	gid := b.gid
	if gid == "" {
		gid = fmt.Sprintf("%s%s:%d:%x", gidPrefix(b.Cluster, b.Database), b.ID, b.Decider, peerBits(b.Peers))
	}
	return "'" + strings.ReplaceAll(gid, "'", "''") + "'"
}

// Decide inserts the row that says "commit", inside the decider's transaction. No branch may be prepared until it has returned.
// On PostgreSQL it also does what LimitCommit does, and has the decision flushed.
func Decide(ctx context.Context, decider db.Querier, id ID, branches []Branch) error {
	indexes := make([]string, len(branches))
	for i, b := range branches {
		indexes[i] = strconv.Itoa(b.Database.Index)
	}
	insert := insertDecision(id, committed, strings.Join(indexes, " "))
	if d := branches[0].Database.Dialect; d == db.Postgres {
		limit, _ := d.LimitCommit()
		insert = limit + "; " + db.FlushCommit + "; " + insert
	}
	return db.ExecAll(ctx, decider, insert)
}

// The outcomes that a decision row can have.
const (
	committed = "commit"
	aborted   = "abort"
)

func insertDecision(id ID, outcome, branches string) string {
	return fmt.Sprintf("INSERT INTO %s (id, format, outcome, branches) VALUES ('%s', %d, '%s', '%s')", DecisionsTable, id, format, outcome, branches)
}

// Prepare makes a branch outlast its connection and its server, with its locks.
func (b Branch) Prepare(ctx context.Context, tx db.Querier) error {
	if b.Database.Dialect == db.Postgres {
		// In an aborted transaction PREPARE would report no error, so a query comes first. The BEGIN leaves the driver a transaction to end.
		return db.ExecAll(ctx, tx, "SELECT 1; PREPARE TRANSACTION "+b.quotedGID()+"; BEGIN")
	}
	peers := b.Peers
	if len(peers) > maxPeers {
		peers = []int{b.Decider, anyPeer}
	}
	rows := make([]string, len(peers))
	for i, peer := range peers {
		rows[i] = fmt.Sprintf("(%d, '%s', %d, %d)", peer, b.ID, format, b.Decider)
	}
	return db.ExecAll(ctx, tx, "INSERT INTO "+BranchesTable+" (peer, id, format, decider) VALUES "+strings.Join(rows, ", "), "XA END "+b.XID(), "XA PREPARE "+b.XID())
}

// Finish commits a prepared branch or rolls it back, through a connection that is in no other transaction. It reports false if
// there is no such branch to finish: someone else has done so, or is at it, or its writer still has it.
func (b Branch) Finish(ctx context.Context, conn db.Querier, commits bool) (finished bool, err error) {
	verb := "ROLLBACK"
	if commits {
		verb = "COMMIT"
	}
	statement := "XA " + verb + " " + b.XID()
	if b.Database.Dialect == db.Postgres {
		statement = verb + " PREPARED " + b.quotedGID()
	}
	if _, err = conn.ExecContext(ctx, statement); db.IsNoSuchBranch(err) {
		return false, nil
	}
	return err == nil, err
}

// Begin runs statements on MySQL of which the first needs a session that is in no transaction. One without autocommit can have been
// left in a transaction, which is then committed, as BEGIN would do.
func Begin(ctx context.Context, q db.Querier, statements ...string) error {
	const inTransaction, levelInTransaction = 1400, 1568
	err := db.ExecAll(ctx, q, statements...)
	if number := db.MySQLNumber(err); number == inTransaction || number == levelInTransaction {
		err = db.ExecAll(ctx, q, append([]string{"COMMIT"}, statements...)...)
	}
	return err
}
