package redisstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/redisstore"
)

func Example() {
	store, err := redisstore.New(redis.NewClient(&redis.Options{Addr: "localhost:6379"}))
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
