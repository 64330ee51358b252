// Package shard places rows by their IDs. An ID falls in one of 128 slots, id % 128, and a Map gives
// each slot to a database. A Cluster routes database/sql by a Map; the GORM plugin routes by itself.
package shard

import "github.com/gormflake/gormflake/sqltype"

// Slots is the number of slots, and so the most databases that a Map can have.
const Slots = 128

// Slot returns the slot of an ID: its lowest 7 bits, which is id % 128 unless the ID is negative.
func Slot(id sqltype.ID) int { return int(id & (Slots - 1)) }

// Mix returns where a generator starts the sequence of a tick, from 0 to 127. Each generator has a salt of its own.
//
// A quiet generator that started at 0 would put every row in slot 0, and one that copied the tick's
// low bits would fail any job whose period is even. So every bit of the tick has to reach every bit of
// the result, which takes more than one multiplication. The result is not a stored format and may
// differ between releases.
func Mix(tick, salt int64) int {
	// The constants are those of the SplitMix64 finalizer.
	x := uint64(tick)*0x9e3779b97f4a7c15 + uint64(salt)*0xd1b54a32d192ed03
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return int(x >> 57)
}
