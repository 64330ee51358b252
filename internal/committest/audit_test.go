package committest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// column returns a query's values from some databases, read past the router.
func column[Value int64 | string](s *site, query string, names ...string) (values []Value) {
	s.Helper()
	for _, name := range names {
		values = append(values, testdb.Column[Value](s, s.direct[name], query)...)
	}
	return values
}

// check ends the test unless the databases, once at rest, have what the writers were told.
func (s *site) check(when any, kinds ...workload) {
	s.Helper()
	s.settle()
	for _, w := range kinds {
		err := s.audit(w)
		must.True(s, err == nil, "%v: %s: %v", when, w, err)
	}
}

func (s *site) audit(w workload) error {
	switch w {
	case transfer:
		return errors.Join(s.auditBalances(), s.auditRows(w, 1, column[int64](s, "SELECT serial FROM transfers", "home")))
	case batch:
		return s.auditRows(w, batchSize, column[int64](s, "SELECT serial FROM items", s.shards...))
	case unique:
		emails := column[string](s, "SELECT email FROM members", s.shards...)
		if distinct := slices.Compact(slices.Sorted(slices.Values(emails))); len(distinct) < len(emails) {
			return fmt.Errorf("%d addresses are duplicated", len(emails)-len(distinct))
		}
		return s.auditRows(w, batchSize, column[int64](s, "SELECT serial FROM members", s.shards...))
	case byKeys:
		return s.auditCounts(w, accounts, column[int64](s, "SELECT n FROM counters", s.shards...))
	}
	return s.auditCounts(w, 1+len(s.shards), column[int64](s, "SELECT n FROM rates", append([]string{"home"}, s.shards...)...))
}

// auditBalances compares each balance with the transfers, so that their total is 0 too.
func (s *site) auditBalances() error {
	var want [accounts]int64
	for _, payer := range column[int64](s, "SELECT payer FROM transfers", "home") {
		want[payer%accounts]--
		want[(payer+1)%accounts]++
	}
	var got [accounts]int64
	for _, row := range column[string](s, fmt.Sprintf("SELECT CONCAT(id %% %d, ' ', balance) FROM accounts", accounts), s.shards...) {
		var n, balance int64
		must.Get(fmt.Sscan(row, &n, &balance))(s)
		got[n] += balance
	}
	if got != want {
		return fmt.Errorf("a transfer is torn: the balances are %v, and the transfers make %v", got, want)
	}
	return nil
}

// auditRows is for writes that each insert some rows with their serial.
func (s *site) auditRows(kind workload, whole int, serials []int64) error {
	rows := map[int64]int{}
	for _, serial := range serials {
		rows[serial]++
	}
	for w, o := range s.told {
		switch n := rows[w.Serial]; {
		case w.Workload != kind:
		case n != 0 && n != whole:
			return fmt.Errorf("write %d is torn: it has %d rows of %d, and its outcome was %q", w.Serial, n, whole, o)
		case n == 0 && o == acknowledged, n != 0 && (o == failed || o == conflicted):
			return fmt.Errorf("write %d has %d rows, and its outcome was %q", w.Serial, n, o)
		}
	}
	return nil
}

// auditCounts is for writes that each add 1 to some rows. It then settles the open outcomes, so that the next audit is exact again.
func (s *site) auditCounts(kind workload, rows int, counts []int64) error {
	if len(counts) != rows || slices.Min(counts) != slices.Max(counts) {
		return fmt.Errorf("a write is torn: %d rows should be equal, and have %v", rows, counts)
	}
	unexplained := counts[0]
	var open []write
	for w, o := range s.told {
		if w.Workload == kind && o == acknowledged {
			unexplained--
		} else if w.Workload == kind && (o == unknown || o == died) {
			open = append(open, w)
		}
	}
	if unexplained < 0 || unexplained > int64(len(open)) {
		return fmt.Errorf("%d writes are stored, %d were acknowledged, and the outcome of %d is open", counts[0], counts[0]-unexplained, len(open))
	}
	for i, w := range open {
		if s.told[w] = failed; int64(i) < unexplained {
			s.told[w] = acknowledged
		}
	}
	return nil
}
