package model

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func FuzzParseTag(f *testing.F) {
	for _, seed := range []string{"auto", "auto,shard", "auto,source=uuid", "-", "", "auto,-", " auto , auto", "auto;x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseTag(text)
		if err != nil {
			must.Equal(t, got, tag{})
			return
		}
		must.True(t, got != tag{}, "%q was accepted, and means nothing", text)
		must.Equal(t, got.skip, strings.TrimSpace(text) == "-")
		must.True(t, !got.auto || strings.Contains(text, "auto"), "%q was taken for auto", text)
	})
}
