// Package tovitess hands a running cluster to Vitess, which takes the shards over where they are.
//
// Survey reads the Facts. What stands in the way, the files that Vitess needs and the operator's steps follow from those, with no I/O.
// Share lets Vitess write beside the routers, Unshare takes that back, and Shut ends the routers' part for good.
package tovitess
