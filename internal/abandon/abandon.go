// Package abandon bounds the calls of clients that ignore a context.
package abandon

import "context"

// Call returns what call does, or the context's error if that ends first. The call then runs on unheeded, so
// its outcome is unknown.
func Call[T any](ctx context.Context, call func() (T, error)) (result T, err error) {
	if err := ctx.Err(); err != nil {
		return result, err
	}
	type reply struct {
		result T
		err    error
	}
	replies := make(chan reply, 1)
	go func() {
		result, err := call()
		replies <- reply{result, err}
	}()
	select {
	case r := <-replies:
		return r.result, r.err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}
