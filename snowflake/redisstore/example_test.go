package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/redisstore"
)

func Example() {
	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	store, err := redisstore.New(client, redisstore.WithKey("shop:gormflake_nodes"))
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
