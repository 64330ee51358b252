package rediscounter_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/keygen/rediscounter"
)

func Example() {
	ctx, client := context.Background(), redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	counter, err := rediscounter.New(ctx, "orders", 1, rediscounter.Server{Client: client, Offset: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(counter.Next(ctx))
}
