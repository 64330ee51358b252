// Package skew judges how evenly IDs fall over databases, in constant memory.
package skew

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A Tally counts IDs.
type Tally struct {
	bySlot, byTime *shard.Map
	timed          []int64
	slots          [shard.Slots]int64
	total          int64
}

// New returns a tally for IDs whose time starts at this bit.
func New(databases, timeShift int) (*Tally, error) {
	m, err := shard.Deal(databases)
	if err != nil {
		return nil, err
	}
	byTime, err := m.ByTimestamp(timeShift)
	return &Tally{bySlot: m, byTime: byTime, timed: make([]int64, databases)}, err
}

// Add counts an ID.
func (t *Tally) Add(id sqltype.ID) {
	t.timed[t.byTime.Database(id)]++
	t.slots[shard.Slot(id)]++
	t.total++
}

// A Report is the result of a tally.
type Report struct {
	Rows      int64   `json:"rows"`
	Databases []int64 `json:"databases"`
	SlotsUsed int     `json:"slots_used"`
	// Emptiest and Fullest are those databases' rows over the mean.
	Emptiest float64 `json:"emptiest"`
	Fullest  float64 `json:"fullest"`
	Verdict  string  `json:"verdict"`
	Remedy   string  `json:"remedy,omitempty"`
}

// Report returns the verdict: "even", "uneven", or "too few rows to tell".
func (t *Tally) Report() Report {
	r := Report{Rows: t.total, Databases: make([]int64, t.bySlot.Databases())}
	for slot, owner := range t.bySlot.Owners() {
		r.Databases[owner] += t.slots[slot]
		if t.slots[slot] > 0 {
			r.SlotsUsed++
		}
	}
	mean := float64(max(t.total, 1)) / float64(len(r.Databases))
	r.Emptiest, r.Fullest = float64(slices.Min(r.Databases))/mean, float64(slices.Max(r.Databases))/mean
	r.Verdict = t.verdict(r.Databases)
	if r.Verdict != "uneven" {
		return r
	}
	var remedies []string
	if shard.Slots%len(r.Databases) != 0 {
		remedies = append(remedies, "This number of databases does not divide the 128 slots, so some own more than others: use a power of two.")
	}
	if remedies == nil || t.verdict(t.slots[:]) == "uneven" {
		remedies = append(remedies, "Generate new IDs with gormflake, in a layout whose lowest 7 bits are sequence: they are even for any traffic.")
		if t.verdict(t.timed) == "even" {
			remedies = append(remedies, fmt.Sprintf("The stored IDs are even by their timestamps: route them with a shard.Cluster on Map.ByTimestamp(%d).", t.byTime.Shift()))
		}
	}
	r.Remedy = strings.Join(remedies, " ")
	return r
}

// verdict calls a spread uneven if a database is over 20% from the mean, and by more than chance explains.
func (t *Tally) verdict(counts []int64) string {
	mean := float64(t.total) / float64(len(counts))
	chance := 5 * math.Sqrt(mean)
	switch off := max(float64(slices.Max(counts))-mean, mean-float64(slices.Min(counts))); {
	case off > max(mean/5, chance):
		return "uneven"
	case t.total == 0 || off > mean/5 || mean < 10:
		return "too few rows to tell"
	}
	return "even"
}
