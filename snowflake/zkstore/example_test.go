package zkstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/zkstore"
)

func Example() {
	conn, _, err := zk.Connect([]string{"localhost:2181"}, 10*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	store, err := zkstore.New(conn)
	if err != nil {
		log.Fatal(err)
	}
	g, err := snowflake.Lease(context.Background(), store)
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	fmt.Println(g.Next())
}
