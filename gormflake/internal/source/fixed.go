package source

import (
	"sync"

	"github.com/gormflake/gormflake/snowflake"
)

type fixedKey struct {
	layout string
	node   int64
}

// fixed holds the process's generators on fixed nodes: two on one node would repeat IDs.
var fixed sync.Map // fixedKey to *snowflake.Generator

func sharedGenerator(layout snowflake.Layout, node int64) (*snowflake.Generator, error) {
	g, err := snowflake.New(node, snowflake.WithLayout(layout))
	if err != nil {
		return nil, err
	}
	first, _ := fixed.LoadOrStore(fixedKey{layout.String(), node}, g)
	return first.(*snowflake.Generator), nil
}

// layoutOf checks a generator's options, and returns the layout that they give.
func layoutOf(opts []snowflake.Option) (snowflake.Layout, error) {
	probe, err := snowflake.New(0, opts...)
	if err != nil {
		return snowflake.Layout{}, err
	}
	return probe.Layout(), nil
}

// Fixed returns a source on a fixed node. Of the options, only the layout counts.
func Fixed(node int64, opts []snowflake.Option) (*Source, error) {
	layout, err := layoutOf(opts)
	if err != nil {
		return nil, err
	}
	g, err := sharedGenerator(layout, node)
	if err != nil {
		return nil, err
	}
	return Of(g)
}
