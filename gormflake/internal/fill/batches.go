package fill

import (
	"database/sql"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"weak"

	"gorm.io/gorm"
)

// A batchTracker takes back the IDs of the earlier batches of a CreateInBatches whose later batch
// fails, since GORM then rolls them all back.
//
// GORM runs no callback around that transaction, and wrapping the *sql.Tx would break the programs
// that assert its type. So the batches are recognised by their call stack, and told apart by the
// Config of the transaction's session. Should GORM change either, the IDs merely stay, and
// TestBatchesAreKnownByTheirCallStack fails.
type batchTracker struct {
	open sync.Map // weak.Pointer[gorm.Config] to *ledger
}

func (b *batchTracker) settle(db *gorm.DB, st *state) {
	batch := db.Statement.ReflectValue
	if batch.Kind() != reflect.Slice {
		return
	}
	// Without savepoints, a failed CreateInBatches inside another transaction rolls nothing back.
	if line := batchTransactionLine(); line == 0 || db.DisableNestedTransaction && line == nestedLine() {
		return
	}
	key := weak.Make(st.config)
	stored, known := b.open.LoadOrStore(key, new(ledger))
	if !known {
		runtime.AddCleanup(st.config, func(key weak.Pointer[gorm.Config]) { b.open.Delete(key) }, key)
	}
	earlier := stored.(*ledger)
	earlier.absorb(&st.ledger)
	if db.Error != nil {
		earlier.undoAll()
	}
}

// batchTransactionLine returns the line of GORM's Transaction that is running the statement as a batch of
// CreateInBatches, or 0.
func batchTransactionLine() int {
	var counters [12]uintptr
	frames := runtime.CallersFrames(counters[:runtime.Callers(3, counters[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasSuffix(frame.Function, "gorm.(*processor).Execute") {
			caller, _ := frames.Next()
			opener, _ := frames.Next()
			if strings.Contains(caller.Function, "gorm.(*DB).CreateInBatches.") && strings.HasSuffix(opener.Function, "gorm.(*DB).Transaction") {
				return opener.Line
			}
			break
		}
	}
	return 0
}

// nestedLine is the line on which Transaction runs its function when a transaction is already open.
var nestedLine = sync.OnceValue(func() (line int) {
	db := &gorm.DB{Config: &gorm.Config{DisableNestedTransaction: true}, Statement: &gorm.Statement{ConnPool: new(sql.Tx)}}
	_ = db.Transaction(func(*gorm.DB) error { // it touches no database
		_, _, line, _ = runtime.Caller(1)
		return nil
	})
	return line
})
