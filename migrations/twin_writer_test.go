package migrations_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

// retryable are the errors that the runbook tells applications to expect: a deadlock, a lock's timeout, a snapshot that
// is older than its table, and a prepared statement whose table keeps changing.
var retryable = []uint16{1213, 1205, 1412, 1615}

// The errors of constraints.
const duplicate, cascadedDuplicate, parentInUse, noParent, mysqlCheck = 1062, 1761, 1451, 1452, 3819

func isOfAConstraint(refusal error) bool {
	return slices.Contains([]uint16{duplicate, cascadedDuplicate, parentInUse, noParent, mysqlCheck}, errorNumber(refusal))
}

func errorNumber(err error) uint16 {
	if failure := (*mysql.MySQLError)(nil); errors.As(err, &failure) {
		return failure.Number
	}
	return 0
}

// A client is one connection of an application, in a zone with daylight saving. Its prepared statements last as long as it does.
type client struct {
	site     *site
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
}

func (c *client) connect(ctx context.Context, writer int) (err error) {
	c.close()
	if c.conn, err = c.site.db.Conn(ctx); err != nil {
		return err
	}
	c.prepared = map[string]*sql.Stmt{}
	isolation := []string{"REPEATABLE READ", "READ COMMITTED"}[writer/2%2]
	return c.do(ctx, fmt.Sprintf("SET @writer = %d, time_zone = '%s'", writer, autumnZone), "SET SESSION TRANSACTION ISOLATION LEVEL "+isolation)
}

func (c *client) close() {
	if c.conn != nil {
		_ = c.conn.Close()
	}
}

func (c *client) do(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := c.conn.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// A call is one statement of a transaction.
type call struct {
	query    string
	args     []any
	prepared bool
	newID    int // which of the args is a new ID, or -1
}

// An outcome is what the application sees of a call.
type outcome struct {
	seen     string
	insertID int64
	refusal  error
}

func (o outcome) String() string { return fmt.Sprint(o.seen, " ", o.refusal) }

// send returns an error only if it ends the transaction. Any other is part of the outcome.
func (c *client) send(ctx context.Context, call call) (outcome, error) {
	result, err := c.try(ctx, call)
	const shuttingDown = 1053
	if number := errorNumber(err); number != 0 && number != shuttingDown && !slices.Contains(retryable, number) {
		return outcome{seen: fmt.Sprint("error ", number), refusal: err}, nil
	}
	return result, err
}

func (c *client) try(ctx context.Context, call call) (outcome, error) {
	query := c.site.named(call.query)
	exec := func() (sql.Result, error) { return c.conn.ExecContext(ctx, query, call.args...) }
	read := func() (*sql.Rows, error) { return c.conn.QueryContext(ctx, query, call.args...) }
	if call.prepared {
		if c.prepared[query] == nil {
			statement, err := c.conn.PrepareContext(ctx, query)
			if err != nil {
				return outcome{}, err
			}
			c.prepared[query] = statement
		}
		exec = func() (sql.Result, error) { return c.prepared[query].ExecContext(ctx, call.args...) }
		read = func() (*sql.Rows, error) { return c.prepared[query].QueryContext(ctx, call.args...) }
	}
	if strings.HasPrefix(query, "SELECT") {
		return outcomeOfRead(read())
	}
	result, err := exec()
	if err != nil {
		return outcome{}, err
	}
	changed, _ := result.RowsAffected() // the driver has no errors for these
	id, _ := result.LastInsertId()
	if strings.HasPrefix(query, "REPLACE") {
		changed = min(changed, 1) // replacing a row by an equal one counts 1, or 2 if the table has any DELETE trigger
	}
	return outcome{seen: fmt.Sprint(changed, " changed"), insertID: id}, nil
}

func outcomeOfRead(rows *sql.Rows, err error) (outcome, error) {
	if err != nil {
		return outcome{}, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	values, targets := make([]sql.RawBytes, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	var seen []byte
	for err == nil && rows.Next() {
		err = rows.Scan(targets...)
		seen = fmt.Appendf(seen, "%s", values)
	}
	return outcome{seen: string(seen)}, errors.Join(err, rows.Err())
}

// A writer sends random transactions to the database that is being migrated, and repeats each on the twin.
type writer struct {
	trial      *trial
	number     int
	random     *rand.Rand
	live, twin client
	sent       int
}

var placeholder = regexp.MustCompile(`\{[^}]+\}`)

func (w *writer) pick() call {
	statements := w.trial.workload.statements
	c := call{prepared: w.random.IntN(2) == 0, newID: -1}
	c.query = placeholder.ReplaceAllStringFunc(statements[w.random.IntN(len(statements))], func(name string) string {
		var low, high int
		switch first := w.number*1000 + 1; name {
		case "{new}":
			c.newID = len(c.args)
			c.args = append(c.args, w.trial.newID())
			return "?"
		case "{id}":
			low, high = first, first+9
		case "{own}":
			low, high = first, first
		default:
			from, to, _ := strings.Cut(strings.Trim(name, "{}"), "-")
			low, _ = strconv.Atoi(from)
			high, _ = strconv.Atoi(to)
		}
		c.args = append(c.args, low+w.random.IntN(high-low+1))
		return "?"
	})
	return c
}

// A transaction is a writer's calls and the statements around them. One call may go alone, in autocommit.
type transaction struct {
	begin, end []string
	calls      []call
}

func (w *writer) compose() transaction {
	w.sent++
	// Both databases get the same time. It is in the hour that the zone has twice, now in the first and now in the second.
	const firstOneOClock = 1730610000
	tx := transaction{begin: []string{fmt.Sprintf("SET timestamp = %d.25", firstOneOClock+w.random.IntN(7200))}}
	for range 1 + w.random.IntN(4) {
		tx.calls = append(tx.calls, w.pick())
	}
	if len(tx.calls) == 1 && w.trial.server == nil {
		return tx
	}
	tx.begin = append(tx.begin, "BEGIN")
	// The receipt tells after a crash whether the commit was made. To read it starts the snapshot outside the tables that are copied.
	if w.random.IntN(2) == 0 {
		tx.begin = append(tx.begin, fmt.Sprint("SELECT n FROM receipts WHERE writer = ", w.number))
	}
	tx.end = []string{fmt.Sprintf("UPDATE receipts SET n = %d WHERE writer = %d", w.sent, w.number), "COMMIT"}
	if w.random.IntN(10) == 0 {
		tx.end = []string{"ROLLBACK"}
	}
	return tx
}

// write runs one transaction on both databases, or on neither.
func (w *writer) write(ctx context.Context) error {
	tx := w.compose()
	outcomes, err := w.onLive(ctx, tx)
	switch number := errorNumber(err); {
	case err == nil:
	case slices.Contains(retryable, number):
		w.trial.countError(number)
		if err := w.live.do(ctx, "ROLLBACK"); err == nil || !w.trial.crashed.Load() {
			return err
		}
		fallthrough
	case w.trial.crashed.Load():
		if committed, err := w.reconnect(ctx); !committed {
			return err
		}
	default:
		return err
	}
	return w.onTwin(ctx, tx, outcomes)
}

func (w *writer) onLive(ctx context.Context, tx transaction) (outcomes []outcome, err error) {
	if err := w.live.do(ctx, tx.begin...); err != nil {
		return nil, err
	}
	for _, call := range tx.calls {
		if w.random.IntN(20) == 0 {
			time.Sleep(20 * time.Millisecond) // so that the copier's statements fall inside transactions
		}
		counted := call.newID >= 0 && call.args[call.newID] == nil
		highest := w.trial.highestID(call.query)
		result, err := w.live.send(ctx, call)
		if err != nil {
			return nil, err
		}
		if counted && result.refusal == nil {
			if result.insertID <= highest {
				return nil, fmt.Errorf("%s: the counter gave %d after %d", call.query, result.insertID, highest)
			}
			w.trial.sawID(call.query, result.insertID)
			call.args[call.newID] = result.insertID
		}
		outcomes = append(outcomes, result)
	}
	return outcomes, w.live.do(ctx, tx.end...)
}

func (w *writer) onTwin(ctx context.Context, tx transaction, outcomes []outcome) error {
	w.trial.twinsTurn.Lock() // one at a time, so that the twin has no deadlocks
	defer w.trial.twinsTurn.Unlock()
	if err := w.twin.do(ctx, tx.begin...); err != nil {
		return err
	}
	for i, call := range tx.calls {
		got := outcomes[i]
		// A trigger that stands in for a constraint cannot skip a row, so IGNORE does not cover it. The row must really break one.
		number := errorNumber(got.refusal)
		notIgnored := strings.Contains(call.query, " IGNORE ") && (number == parentInUse || number == mysqlCheck)
		if notIgnored {
			call.query = strings.Replace(call.query, " IGNORE ", " ", 1)
			w.trial.countError(number)
		}
		want, err := w.twin.send(ctx, call)
		if err != nil {
			return err
		}
		// Constraints are tested in another order during a copy, so a write that breaks two may be refused for the other one.
		if got.seen != want.seen && (!isOfAConstraint(got.refusal) || !isOfAConstraint(want.refusal)) {
			return fmt.Errorf("call %d of %v\ngave %v\nand on the twin %v", i+1, tx.calls, got, want)
		}
		w.trial.countOutcome(want)
	}
	w.trial.transactions.Add(1)
	return w.twin.do(ctx, tx.end...)
}

// reconnect waits for the server to be back, and reports whether the last transaction was committed.
func (w *writer) reconnect(ctx context.Context) (committed bool, err error) {
	for w.live.connect(ctx, w.number) != nil {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		time.Sleep(100 * time.Millisecond)
	}
	err = w.live.conn.QueryRowContext(ctx, "SELECT n = ? FROM receipts WHERE writer = ?", w.sent, w.number).Scan(&committed)
	return committed, err
}
