// Package shell makes text safe for a terminal: to print, or to paste into a command.
package shell

import (
	"regexp"
	"strings"
	"unicode"
)

var plainWord = regexp.MustCompile(`^[\pL\pN_.=]+$`)

// Word quotes text so that it can be pasted into a shell as one argument. Unquoted, a backtick in a table's name would run a command.
func Word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Printable replaces control characters, so that text from a database cannot steer the terminal.
func Printable[Text ~string](text Text) Text {
	return Text(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, string(text)))
}
