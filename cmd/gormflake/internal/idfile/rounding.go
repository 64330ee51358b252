package idfile

import (
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"
)

// A sign counts the IDs that look as some kind of rounding leaves them. One such ID may be real, so only their number tells.
type sign struct {
	found    int
	example  uint64
	byChance float64 // about this many real IDs would look so
}

func (s *sign) add(id uint64, shows bool, chance float64) {
	s.byChance += chance
	if shows {
		s.found++
		s.example = id
	}
}

func (s sign) beyondChance() bool { return float64(s.found) > 2*s.byChance+5*math.Sqrt(s.byChance)+2 }

// addDigits looks for zeros after the digits that a program keeps.
func (s *sign) addDigits(id uint64, kept int) {
	if digits := strconv.FormatUint(id, 10); len(digits) > kept {
		// Real IDs may all be even, which leaves five values for each digit.
		s.add(id, strings.Trim(digits[kept:], "0") == "", math.Pow(5, float64(kept-len(digits))))
	}
}

const (
	spreadsheetDigits = 15
	javaScriptDigits  = 17
	floatBits         = 53
)

// A rounding looks for IDs that have lost their ends.
type rounding struct {
	spreadsheet, javaScript, float sign
	// floatVaries is true once the IDs with a float's sign differ in their last 16 bits, where some layouts have the node.
	floatVaries bool
}

func (r *rounding) add(text string) {
	id, err := strconv.ParseUint(text, 10, 64)
	// A real ID with sequence 0 ends in zero bits, and in zeros whenever its time does, as that of a job on a timer may.
	if err != nil || id%4096 == 0 {
		return
	}
	r.spreadsheet.addDigits(id, spreadsheetDigits)
	r.javaScript.addDigits(id, javaScriptDigits)
	// Half of the IDs that a float64 has held use its last bit and none below. A layout with more zero bits has none such.
	if lost := bits.Len64(id) - floatBits; lost > 0 {
		shows := bits.TrailingZeros64(id) == lost
		r.floatVaries = r.floatVaries || shows && r.float.found > 0 && (id^r.float.example)&0xffff != 0
		r.float.add(id, shows, math.Pow(2, float64(-lost-1)))
	}
}

func (r *rounding) check() error {
	const advice = "export them again as text, or read them from their table"
	zeros := func(s sign, kept int, culprit string) error {
		return fmt.Errorf("%d IDs have only zeros after their first %d digits, as %d has, so they seem to have been rounded by %s: %s", s.found, kept, s.example, culprit, advice)
	}
	// JavaScript prints as few digits as it can, so some of its IDs look like a spreadsheet's. Most do not.
	switch js := r.javaScript.beyondChance(); {
	case r.spreadsheet.beyondChance() && (!js || 2*r.spreadsheet.found >= r.javaScript.found):
		return zeros(r.spreadsheet, spreadsheetDigits, "a spreadsheet")
	case js:
		return zeros(r.javaScript, javaScriptDigits, "JavaScript or another reader of JSON numbers")
	case r.float.beyondChance() && r.floatVaries:
		return fmt.Errorf("%d IDs have only zeros after their first %d bits, as %d has, so they seem to have been rounded by a floating-point number: %s",
			r.float.found, floatBits, r.float.example, advice)
	}
	return nil
}
