package engine

import "context"

// A Target is a database that is to get a source's tables.
type Target struct {
	Name string
	// Engine is of the source's kind.
	Engine Engine
}

// A Foreseer is an engine that has more to tell once it knows the targets. It may scan the tables, so only the plan asks.
type Foreseer interface {
	Foresee(ctx context.Context, s *Schema, targets []Target) ([]Concern, error)
}
