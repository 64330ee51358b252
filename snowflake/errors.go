package snowflake

import "errors"

// These errors come wrapped with details; test for them with errors.Is.
var (
	// ErrClockBackwards is returned under WithStrictClock while the clock is behind a time already seen.
	ErrClockBackwards = errors.New("snowflake: the clock moved backwards")

	// ErrLeaseExpired is returned when a leased generator has spent its grant, or lost its node, and the
	// store has not yet given it more. The generator recovers by itself.
	ErrLeaseExpired = errors.New("snowflake: the lease has expired")

	// ErrNoFreeNode is returned by Lease when its context ends while every node is held.
	ErrNoFreeNode = errors.New("snowflake: no free node")

	// ErrLayoutExhausted is returned once the time no longer fits the layout's time field.
	ErrLayoutExhausted = errors.New("snowflake: the layout has run out of time bits")

	// ErrLayoutMismatch is returned by Lease when the store was first used with another layout.
	ErrLayoutMismatch = errors.New("snowflake: the store records another layout")

	// ErrClosed is returned by a generator after Close. A Store returns it once its connection has been
	// closed for good, which ends the renewals.
	ErrClosed = errors.New("snowflake: closed")
)
