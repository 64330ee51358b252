package main

func Example() {
	main()
	// Output: 3 events in the last hour; the newest is "shipped"
}
