package main

func Example() {
	main()
	// Output:
	// in home, a, b, c, d: a transaction that spans databases cannot be committed atomically. After the switch, an application with no option for that refuses such a commit, and no longer starts, because SQLite has no two-phase commit. Use MySQL or PostgreSQL
	// 7@example.com has 2 invoices
	// database 0 has the customers whose ID % 4 is in [0]
	// database 1 has the customers whose ID % 4 is in [1]
	// database 2 has the customers whose ID % 4 is in [2]
	// database 3 has the customers whose ID % 4 is in [3]
}
