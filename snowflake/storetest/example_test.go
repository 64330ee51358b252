package storetest_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/storetest"
)

// Call Run from a test of your store's package.
func ExampleRun() {
	_ = func(t *testing.T) { // func TestStore(t *testing.T)
		storetest.Run(t, func(*testing.T) snowflake.Store { return &memstore.Store{} })
	}
}
