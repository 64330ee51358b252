// Package must has the few assertions that the tests share. Each ends the test when it fails.
package must

import (
	"errors"
	"reflect"
	"strings"
	"time"
)

// T is what the assertions need of a *testing.T or a *rapid.T.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// OK asserts that err is nil.
func OK(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// Get unwraps the results of a call that must succeed: must.Get(f())(t).
func Get[V any](value V, err error) func(T) V {
	return func(t T) V {
		t.Helper()
		OK(t, err)
		return value
	}
}

// Err returns the error of a call that has two results.
func Err[V any](_ V, err error) error { return err }

// Equal asserts deep equality.
func Equal[V any](t T, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

// True asserts a condition.
func True(t T, ok bool, format string, args ...any) {
	t.Helper()
	if !ok {
		t.Fatalf(format, args...)
	}
}

// Contain asserts that text has each of the parts.
func Contain(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// Fail asserts an error whose message has each of the parts.
func Fail(t T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", parts)
		return
	}
	Contain(t, err.Error(), parts...)
}

// Be asserts an error that wraps target, and whose message has each of the parts.
func Be(t T, err, target error, parts ...string) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v", err, target)
	}
	Fail(t, err, parts...)
}

// Eventually waits for a condition that background work brings about.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
			return
		}
	}
}
