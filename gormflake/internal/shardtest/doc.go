// Package shardtest tests sharding through the plugin's public API, on real databases.
package shardtest
