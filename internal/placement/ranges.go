package placement

import (
	"fmt"
	"math/bits"

	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// KeyspaceID is the first byte of the keyspace IDs that Vitess's reverse_bits gives to a slot. Its last bit can be either.
func KeyspaceID(slot int) int { return int(bits.Reverse8(uint8(slot))) } //nolint:gosec // a slot has seven bits

// WholeKeyspaceID returns, in hexadecimal, that of a row with a value in its table's VindexColumn.
func WholeKeyspaceID(key sqltype.ID) string {
	return fmt.Sprintf("%016X", bits.Reverse64(uint64(key))) //nolint:gosec // only its bits count
}

// KeyRanges returns the slots as Vitess writes them, such as "-40" and "80-c0".
func (s Slots) KeyRanges() (ranges []string) {
	const step, end = 256 / shard.Slots, 256
	has := func(id int) bool { return id < end && s.Has(KeyspaceID(id)) } // reversing is its own inverse
	bound := func(id int) string {
		if id%end == 0 {
			return ""
		}
		return fmt.Sprintf("%02x", id)
	}
	for id := 0; id < end; id += step {
		first := id
		for has(id) {
			id += step
		}
		if id > first {
			ranges = append(ranges, bound(first)+"-"+bound(id))
		}
	}
	return ranges
}
