package sqlstore_test

import (
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/snowflake/sqlstore"
)

func ExampleDDL() {
	ddl, _ := sqlstore.DDL("postgres", sqlstore.WithTable("meta.gormflake_nodes"))
	first, _, _ := strings.Cut(ddl, "\n")
	fmt.Println(first)
	// Output: CREATE TABLE IF NOT EXISTS "meta"."gormflake_nodes" (
}
