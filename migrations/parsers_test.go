package migrations

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func FuzzReferences(f *testing.F) {
	f.Add("a.b=`c.d`.e")
	f.Fuzz(func(t *testing.T, text string) {
		if child, parent, err := parseReference(text, "db"); err == nil {
			again, _, err := parseReference(child.sql()+"="+parent.sql(), "other")
			must.OK(t, err)
			must.Equal(t, again, child)
		}
	})
}
