// Package shell writes the commands that messages suggest.
package shell

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\pL\pN_.=]+$`)

// Word quotes text so that it can be pasted into a shell as one argument. Unquoted, a backtick in a table's name would run a command.
func Word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
