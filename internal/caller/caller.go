// Package caller finds the place in the application that a statement comes from.
package caller

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
)

type marker struct{}

// relays are the prefixes of the functions that only pass a statement on.
var relays = []string{
	strings.TrimSuffix(reflect.TypeFor[marker]().PkgPath(), "internal/caller"),
	"database/sql.", "gorm.io/", "github.com/jmoiron/sqlx", "github.com/uptrace/bun", "entgo.io/",
}

// Place returns its file and line.
func Place() string {
	var stack [128]uintptr
	frames := runtime.CallersFrames(stack[:runtime.Callers(2, stack[:])])
	for {
		frame, more := frames.Next()
		relayed := slices.ContainsFunc(relays, func(prefix string) bool { return strings.HasPrefix(frame.Function, prefix) })
		if !relayed || !more || strings.HasSuffix(frame.File, "_test.go") {
			return fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
	}
}
