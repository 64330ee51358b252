package sqltype

import (
	"fmt"
	"math"
	"regexp"
)

const (
	maxDigits = 19
	// maxText leaves room for the padding of MySQL's widest ZEROFILL column.
	maxText = 255
)

// Parse reads an ID in decimal: digits, with an optional minus sign and nothing else.
func Parse(s string) (ID, error) {
	var id ID
	err := set(&id, s)
	return id, err
}

// set parses text into id, which it leaves alone on an error.
func set[T string | []byte](id *ID, text T) error {
	if len(text) > maxText {
		return fmt.Errorf("sqltype: an ID has at most %d digits, and this text is %d bytes long", maxDigits, len(text))
	}
	digits, limit := text, uint64(math.MaxInt64)
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		digits, limit = text[1:], limit+1
	}
	for len(digits) > 1 && digits[0] == '0' {
		digits = digits[1:]
	}
	if len(digits) == 0 {
		return syntaxError(string(text))
	}
	var n uint64
	for i := range len(digits) {
		digit := digits[i] - '0'
		if digit > 9 {
			return syntaxError(string(text))
		}
		n = n*10 + uint64(digit)
	}
	if len(digits) > maxDigits || n > limit {
		return fmt.Errorf("sqltype: %s is out of range for an ID: it would lose digits in an int64", string(text))
	}
	if negative {
		n = -n
	}
	*id = ID(n)
	return nil
}

var floatText = regexp.MustCompile(`^-?\d+([.,]\d+)?[eE][-+]?\d+$|^-?\d+\.\d+$`)

func syntaxError(text string) error {
	switch {
	case text == "":
		return fmt.Errorf("sqltype: %q is not an ID: it is empty", text)
	case floatText.MatchString(text):
		return fmt.Errorf("sqltype: %s is a floating-point number and may have lost digits: send IDs as decimal strings", text)
	default:
		return fmt.Errorf("sqltype: %q is not an ID: expected decimal digits", text)
	}
}
