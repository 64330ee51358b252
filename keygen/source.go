// Package keygen has the key strategies other than snowflakes. Each works alone, and from a GORM field tagged
// gormflake:"auto,source=NAME".
//
// Segments, Tickets and package rediscounter are one idea, a [Counter] that takes blocks of IDs from a shared
// store. [UUIDv7], [UUIDv4] and [ObjectID] need no store.
package keygen

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/gormflake/gormflake/sqltype"
)

// A Source issues positive integer IDs, and is safe for concurrent use. One whose IDs lie a fixed step apart
// should also have the method Step() int64, so that an even step can be refused as a shard key.
type Source interface {
	Next(ctx context.Context) (sqltype.ID, error)
}

// A TextSource issues IDs as text, and is safe for concurrent use.
type TextSource func(ctx context.Context) (string, error)

// UUIDv7 is a TextSource of time-ordered UUIDs. Its name in a tag is uuid.
func UUIDv7(context.Context) (string, error) { return uuidText(uuid.NewV7()) }

// UUIDv4 is a TextSource of random UUIDs. Its name in a tag is uuid4.
func UUIDv4(context.Context) (string, error) { return uuidText(uuid.NewRandom()) }

func uuidText(id uuid.UUID, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return id.String(), nil
}

// objectIDs counts from a random start. Its low 3 bytes are the format's counter and the 5 above them its
// random value, so a counter that wraps within one second carries into those instead of repeating.
var objectIDs = sync.OnceValue(func() *atomic.Uint64 {
	var start [8]byte
	_, _ = rand.Read(start[:]) // it never fails
	counter := new(atomic.Uint64)
	counter.Store(binary.BigEndian.Uint64(start[:]))
	return counter
})

// ObjectID is a TextSource of MongoDB's 12-byte IDs, as 24 hex digits. Its name in a tag is objectid.
func ObjectID(context.Context) (string, error) {
	id := binary.BigEndian.AppendUint32(make([]byte, 0, 12), uint32(time.Now().Unix()))
	return hex.EncodeToString(binary.BigEndian.AppendUint64(id, objectIDs().Add(1))), nil
}
