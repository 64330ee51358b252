package reshard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func TestBalancedMoveKeepsItsDeal(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		// Every row has an even slot, slot 0 has a few large ones, and slot 6 is a large tenant's.
		var rows []string
		for n := range 192 {
			owner, note := 2*(n%64), ""
			if n >= 128 {
				owner = 6
			} else if owner == 0 {
				note = strings.Repeat("x", 1900)
			}
			rows = append(rows, fmt.Sprintf("(%d, %d, '%s')", n, owner, note))
		}
		s.exec("home", "CREATE TABLE notes (n INT PRIMARY KEY, owner BIGINT, note TEXT)", "INSERT INTO notes VALUES "+strings.Join(rows, ", "))
		s.app = s.start(shardsql.WithTables(shardsql.Table{Name: "notes", Key: "owner", UniquePerShard: []string{"n"}}))
		byBytes := must.Get(s.mover(reshard.WithBalance(reshard.BalanceBytes)).Plan(s.Context(), split("home"), split("a,b")))(s)
		must.Equal(s, byBytes.Targets[0].Ranges, []string{"-02"})
		if s.server != testdb.SQLite { // the rest does not depend on the server
			return
		}

		opts := []reshard.Option{reshard.WithBalance(reshard.BalanceRows), reshard.WithSlots("c", 6)}
		s.copy("home", "a,b,c", opts...)
		counts := func() []string { return s.rows("a,b,c", "SELECT COUNT(*) FROM notes") }
		must.Equal(s, counts(), []string{"62", "64", "66"})
		must.Be(s, s.tryCopy("home", "a,b,c", reshard.WithSlots("c", 8)), reshard.ErrRefused, "has slot 6 in c")
		must.Be(s, s.tryCopy("home", "a,b,c", reshard.WithBalance(reshard.BalanceBytes)), reshard.ErrRefused, "not begun with --balance bytes")
		s.copy("home", "a,b,c", opts...)
		s.move("home", "a,b,c")
		must.Equal(s, counts(), []string{"62", "64", "66"})
		must.Equal(s, s.count("notes WHERE owner = 6"), 66)
	})
}
