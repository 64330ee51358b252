// Package replicatest has the tests of reads from replicas, on both fronts, and of dbresolver beside shards.
package replicatest
