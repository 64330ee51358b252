// Package snowflake generates 64-bit IDs from a time, a node and a sequence.
//
// [Lease] takes a node from a [Store] and is the safe choice. [New] takes a node number that you
// guarantee no other live generator has. A [Layout] says what the bits mean, and decodes IDs.
//
// # Why a lease cannot repeat an ID
//
// A lease is a range of timestamps, not a lock. A node's record holds the last tick that anybody may
// stamp with it. A generator raises that tick by compare-and-swap, and stamps only ticks above the value
// that it first found and up to the value that the store last acknowledged. The next holder starts above
// whatever the record says. The record goes down only in [Generator.Close], after the generator has
// stopped, and never below a tick that it used.
//
// So the ranges of a node's holders never overlap, and within a range IDs strictly increase. This
// rests on no clock, no heartbeat and no process being awake: those only decide how soon a node is
// reused. It does rest on the store keeping every write that it acknowledged.
//
// # Time
//
// A generator's time never goes back. When the clock does, the generator holds its time, and moves to
// the next tick only when it has used one up, no faster than real time, until the clock has caught up.
// A leased generator follows a jump of the host's clock only once the store's clock confirms it.
package snowflake
