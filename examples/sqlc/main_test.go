package main

func Example() {
	main()
	// Output:
	// from one shard: Book 7 by author 7
	// a query with no key is refused: true
	// from all shards: ["author 7" "author 6" "author 5"]
}
