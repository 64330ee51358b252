package engine

import (
	"context"
	"fmt"
)

// Foresee compares the pragmas that a file keeps. Only the encoding changes what the rows say.
func (e *sqlite) Foresee(ctx context.Context, _ *Schema, targets []Target) (concerns []Concern, _ error) {
	for _, pragma := range []string{"encoding", "journal_mode", "auto_vacuum", "user_version", "application_id"} {
		var ours, theirs string
		if err := e.link.Conn.QueryRowContext(ctx, "PRAGMA main."+pragma).Scan(&ours); err != nil {
			return nil, err
		}
		for _, target := range targets {
			if err := target.Engine.(*sqlite).link.Conn.QueryRowContext(ctx, "PRAGMA main."+pragma).Scan(&theirs); err != nil {
				return nil, err
			}
			c := Concern{"setting", pragma, fmt.Sprintf("it is %s in database %s and %s in the target %s", ours, e.link.Name, theirs, target.Name),
				"Run there first: PRAGMA " + pragma + " = " + standardString(ours), Informs}
			if pragma == "encoding" {
				c.Remedy, c.Weight = c.Remedy+", and then create and drop a table, which fixes it", Blocks
			}
			if ours != theirs {
				concerns = append(concerns, c)
			}
		}
	}
	return concerns, nil
}
