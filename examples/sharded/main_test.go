package main

func Example() {
	main()
	// Output:
	// an order is in its user's slot: true
	// a query with no key is refused: true
	// with AllShards: user 7 has 2 orders
	// database 0 has orders worth 750
	// database 1 has orders worth 750
	// database 2 has orders worth 750
	// database 3 has orders worth 750
}
