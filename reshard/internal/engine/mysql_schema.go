package engine

import (
	"context"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

func (e *mysql) Describe(ctx context.Context, recorded []placement.Table) (*Schema, error) {
	s, err := e.link.describe(ctx, e.database, recorded)
	if err != nil {
		return nil, err
	}
	for _, p := range s.Programs {
		if p.Kind == Trigger && s.Table(p.Table) != nil && p.Definer != e.account {
			s.Cautions = append(s.Cautions, "in the targets the trigger "+p.Name+" will have the mover's account as its definer, and fails if that is dropped")
		} else if p.Kind != Trigger && p.Body == "" {
			s.Cautions = append(s.Cautions, "the account may not read the "+p.Kind+" "+p.Name+", so check by hand whether it uses a sharded table")
		}
	}
	for i, k := range s.ForeignKeys {
		if k.Outside || s.Placement(k.Child) == nil && s.Table(k.Parent) == nil {
			continue
		}
		definition, err := schema.Name{Schema: e.database, Table: k.Child}.On(e.link.Conn).ShowCreate(ctx)
		if err != nil {
			return nil, err
		}
		if item := definition.Constraint(k.Name); item != nil {
			s.ForeignKeys[i].Definition = definition.Text(item)
		}
	}
	if len(s.ForeignKeys) > 0 && !e.grants.Allow("RELOAD", schema.Name{}) {
		s.Cautions = append(s.Cautions, "without the RELOAD privilege, a transaction that writes a parent and a child can meet a deadlock while the triggers are made")
	}
	return s, nil
}
