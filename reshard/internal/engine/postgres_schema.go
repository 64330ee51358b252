package engine

import (
	"context"

	"github.com/gormflake/gormflake/internal/placement"
)

func (e *postgres) Describe(ctx context.Context, recorded []placement.Table) (*Schema, error) {
	s, err := e.link.describe(ctx, e.schema, recorded)
	if err != nil {
		return nil, err
	}
	return s, e.link.read(ctx, reading{`SELECT DISTINCT pubname, tablename FROM pg_publication_tables WHERE schemaname = current_schema()`, func(row []string) {
		if s.Table(row[1]) != nil {
			s.Cautions = append(s.Cautions, "the publication "+row[0]+" has "+row[1]+", and its subscribers get no more of its rows after the switch")
		}
	}})
}
