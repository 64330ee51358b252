package idfile

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A rounding counts the IDs that end in zeros after the digits that some kind of program keeps. One such ID may be
// real, so only their number tells.
type rounding struct {
	kept    int
	culprit string

	found    int
	example  string
	byChance float64 // at most about this many real IDs would end so
}

func newRoundings() []*rounding {
	return []*rounding{{kept: 15, culprit: "a spreadsheet"}, {kept: 17, culprit: "JavaScript or another reader of JSON numbers"}}
}

func (r *rounding) add(text string) {
	id, err := strconv.ParseUint(text, 10, 64)
	digits := strconv.FormatUint(id, 10)
	// A real ID with sequence 0 ends in zeros whenever its time does, as that of a job on a timer may.
	if err != nil || len(digits) <= r.kept || id%4096 == 0 {
		return
	}
	// Real IDs may all be even, which leaves five values for each digit.
	r.byChance += math.Pow(5, float64(r.kept-len(digits)))
	if strings.Trim(digits[r.kept:], "0") == "" {
		r.found++
		r.example = digits
	}
}

func (r *rounding) check() error {
	if float64(r.found) <= 2*r.byChance+5*math.Sqrt(r.byChance)+2 {
		return nil
	}
	return fmt.Errorf("%d IDs have only zeros after their first %d digits, as %s has, so they seem to have been rounded by %s: "+
		"export them again as text, or read them from their table", r.found, r.kept, r.example, r.culprit)
}
