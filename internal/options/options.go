// Package options applies functional options.
package options

import "errors"

// Apply applies options in order, and stops at the first that fails.
func Apply[T any, Option ~func(*T) error](pkg string, target *T, opts []Option) error {
	for _, opt := range opts {
		if opt == nil {
			return errors.New(pkg + ": an option is nil")
		}
		if err := opt(target); err != nil {
			return err
		}
	}
	return nil
}
