// Package faulttest tests the lease stores on real servers, from real processes that are killed and stopped.
package faulttest
