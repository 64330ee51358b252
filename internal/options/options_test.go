package options

import (
	"errors"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestOptionsApplyInOrderUntilOneFails(t *testing.T) {
	bad := errors.New("bad")
	add := func(word string, err error) func(*string) error {
		return func(text *string) error {
			*text += word
			return err
		}
	}
	var text string
	must.Be(t, Apply("pkg", &text, []func(*string) error{add("a", nil), add("b", bad), add("c", nil)}), bad)
	must.Equal(t, text, "ab")
	must.Fail(t, Apply("pkg", &text, []func(*string) error{nil}), "pkg: an option is nil")
}
