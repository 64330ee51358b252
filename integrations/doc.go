// Package integrations tries gormflake beside the libraries that Go teams run, each on shards. It is a module of its own, so that
// none of them gets into a user's go.mod. The snippets of docs/integrations.md are taken from here.
//
// Run it with scripts/test-integrations, which first generates the code of ent and gqlgen.
package integrations

//go:generate go tool ent generate ./ent/schema
//go:generate go tool gqlgen generate
