package main

func Example() {
	main()
	// Output:
	// customers.idx_customers_email: (email) is unique within each database only
	// 7@example.com has 2 invoices
	// database 0 has the customers whose ID % 4 is in [0]
	// database 1 has the customers whose ID % 4 is in [1]
	// database 2 has the customers whose ID % 4 is in [2]
	// database 3 has the customers whose ID % 4 is in [3]
}
