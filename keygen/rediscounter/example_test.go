package rediscounter_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/keygen/rediscounter"
)

func Example() {
	ctx, client := context.Background(), redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	counter, err := rediscounter.New(ctx, "orders", 1, rediscounter.Server{Client: client, Offset: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(counter.Next(ctx))
}
