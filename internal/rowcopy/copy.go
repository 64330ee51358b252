package rowcopy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// statementBytes is the size at which the rows of an INSERT or a DELETE go on in another.
const statementBytes = 64 << 10

// ErrExtraRows says that a copy has rows which the home database lacks, and that they were not to be deleted.
var ErrExtraRows = errors.New("its copy has a row that the home database lacks")

// An Action is what becomes of a copy's row that the home database lacks. Deleting it can cascade to sharded rows.
type Action uint8

// The actions.
const (
	// Refuse leaves the whole copy as it is, and gives ErrExtraRows.
	Refuse Action = iota
	Keep
	Delete
)

// Extras chooses the action for such a row, by its Difference.Key.
type Extras func(key string) Action

// Always chooses the same for every row.
func Always(action Action) Extras { return func(string) Action { return action } }

// Copy makes a copy equal to some of the home's rows, in a transaction, and returns how it differed. Rows that it keeps do not count.
func (t *Table) Copy(ctx context.Context, tx db.Querier, original Rows, extras Extras) ([]Difference, error) {
	compare := func() ([]Difference, error) {
		differences, err := t.Compare(ctx, tx, original)
		return slices.DeleteFunc(differences, func(d Difference) bool { return d.IsExtra() && extras(d.Key) == Keep }), err
	}
	differences, err := compare()
	if err != nil || len(differences) == 0 {
		return nil, err
	}
	if at := slices.IndexFunc(differences, func(d Difference) bool { return d.IsExtra() && extras(d.Key) == Refuse }); at >= 0 {
		return differences, fmt.Errorf("%w (%s)", ErrExtraRows, differences[at].Key)
	}
	if err := t.run(ctx, tx, t.steps(differences)); err != nil {
		return differences, err
	}
	left, err := compare()
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%w: the copy of %s has not kept the row with %s as it was written%s", db.ErrCannotEnforce, t.Name, left[0].Key, t.whyNotKept(left[0]))
	}
	return differences, err
}

// whyNotKept ends that error with the column that differs, and the likely causes.
func (t *Table) whyNotKept(d Difference) string {
	const causes = ". A trigger does that, or a column of another type than at home"
	for i := range min(len(d.want), len(d.have)) {
		switch c := t.Columns[i]; {
		case d.want[i] == d.have[i]:
		case c.typed:
			return ", in " + c.Name + causes + ". So does JSON with a value from a BIT, BINARY or BLOB column, or a TIME of 32 hours or more: " +
				"store CAST(document AS CHAR), which makes strings of those"
		default:
			return ", in " + c.Name + causes
		}
	}
	return causes
}

// A step is one statement for one or more rows.
type step struct {
	start, separator string
	rows             []string
}

func (t *Table) steps(differences []Difference) []step {
	table, insert := t.quoted(), t.insertInto("INSERT")
	var deletes, updates, inserts []step
	for _, difference := range differences {
		switch {
		case difference.IsExtra():
			deletes = withRow(deletes, step{start: "DELETE FROM " + table + " WHERE ", separator: " OR "}, difference.Key)
		case difference.have == nil:
			inserts = withRow(inserts, step{start: insert, separator: ", "}, t.values(difference.want))
		case t.assignments(difference) != "":
			updates = append(updates, step{start: "UPDATE " + table + " SET " + t.assignments(difference) + " WHERE ", rows: []string{difference.Key}})
		}
	}
	return slices.Concat(deletes, updates, inserts)
}

// withRow adds a row to the last step, or to a new one. SQLite allows 1,000 terms in a condition.
func withRow(steps []step, empty step, row string) []step {
	if len(steps) == 0 || len(steps[len(steps)-1].rows) >= min(500, statementBytes/len(row)) {
		steps = append(steps, empty)
	}
	last := &steps[len(steps)-1]
	last.rows = append(last.rows, row)
	return steps
}

func (t *Table) values(r []string) string {
	var stored []string
	for i, c := range t.Columns {
		if !c.Generated {
			stored = append(stored, r[i])
		}
	}
	return "(" + strings.Join(stored, ", ") + ")"
}

// assignments sets the columns that differ, and any that MySQL would set itself.
func (t *Table) assignments(d Difference) string {
	var list []string
	for i, c := range t.Columns {
		if !c.Generated && (c.Stamped || d.want[i] != d.have[i]) {
			list = append(list, t.Dialect.Quote(c.Name)+" = "+d.want[i])
		}
	}
	return strings.Join(list, ", ")
}

// run takes steps in order. A row may refer to a later one, or need a unique value that a later one gives up, so those that
// break a constraint get another turn, one by one, for as long as that helps.
func (t *Table) run(ctx context.Context, tx db.Querier, steps []step) error {
	for len(steps) > 0 {
		var postponed []step
		var violation error
		helped := false
		for _, s := range steps {
			err := t.try(ctx, tx, s.start+strings.Join(s.rows, s.separator))
			helped = helped || err == nil || len(s.rows) > 1
			if err == nil {
				continue
			}
			violation = err
			if !db.IsViolation(err) {
				return err
			}
			for _, row := range s.rows {
				postponed = append(postponed, step{start: s.start, rows: []string{row}})
			}
		}
		steps = postponed
		if !helped {
			return violation
		}
	}
	return nil
}

// try runs a statement whose failure leaves the transaction usable.
func (t *Table) try(ctx context.Context, tx db.Querier, statement string) error {
	if t.Dialect == db.Postgres {
		statement = "SAVEPOINT gormflake_copy; " + statement + "; RELEASE gormflake_copy"
	}
	_, err := tx.ExecContext(ctx, statement)
	if t.Dialect == db.Postgres && db.IsViolation(err) {
		if _, failed := tx.ExecContext(ctx, "ROLLBACK TO gormflake_copy; RELEASE gormflake_copy"); failed != nil {
			return failed
		}
	}
	return err
}
