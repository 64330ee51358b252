package migrations

import (
	"context"
	"slices"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/migrations/internal/guess"
)

func (v *survey) facts() guess.Facts {
	f := guess.Facts{Keys: v.keyColumns(), Holders: v.holders, Label: v.columnName, Quote: readable}
	f.Tables = slices.DeleteFunc(slices.Clone(v.tables), func(t *schema.Table) bool { return isScratch(t.Table) })
	for _, k := range v.foreignKeys {
		for _, name := range k.Columns {
			f.Declared = append(f.Declared, v.column(columnName{k.Child, name}))
		}
	}
	return f
}

func (r surveyor) gatherEvidence(ctx context.Context) (err error) {
	v := r.survey
	if r.earlier != nil {
		v.evidence = r.earlier.evidence // other rows might lead to other guesses than those that were confirmed
		return nil
	}
	highest := map[*schema.Column]uint64{}
	for _, k := range v.keys {
		highest[k.Column] = k.highest
	}
	v.evidence, err = guess.Gather(ctx, r.conn, v.facts(), highest)
	return err
}

// guessReferences fills in the survey's guesses, less the dismissed ones. If the likely ones are accepted, it confirms
// them, apart from those of a type that only a person can widen.
func (r surveyor) guessReferences(ctx context.Context) error {
	v := r.survey
	if err := r.gatherEvidence(ctx); err != nil {
		return err
	}
	dismissed, err := r.resolveColumns(ctx, r.config.dismissed, "the dismissal of ")
	if err != nil {
		return err
	}
	// An accepted column may be a primary key, to which further columns refer.
	for {
		v.guesses = slices.DeleteFunc(guess.Find(v.facts(), v.evidence), func(g guess.Guess) bool { return slices.Contains(dismissed, nameOf(g.Column)) })
		if !r.config.acceptGuesses {
			return nil
		}
		known := len(v.holders)
		v.acceptGuesses()
		if err := r.findHolders(ctx); err != nil || len(v.holders) == known {
			return err
		}
	}
}

func (v *survey) acceptGuesses() {
	for _, g := range v.guesses {
		switch {
		case !g.Likely || g.Column.WideType() == "":
		case g.Parent == nil:
			v.confirmedColumns = append(v.confirmedColumns, nameOf(g.Column))
		default:
			v.confirmed = append(v.confirmed, [2]columnName{nameOf(g.Column), nameOf(g.Parent)})
		}
	}
}

func (v *survey) describeGuesses() ([]Suspect, []Leftover) {
	suspects, leftovers := []Suspect{}, []Leftover{}
	for _, g := range v.guesses {
		name := v.columnName(g.Column)
		if g.Parent != nil {
			suspects = append(suspects, Suspect{Reference: name + "=" + v.columnName(g.Parent), Type: g.Column.Type, Reason: g.Reason})
		} else {
			leftovers = append(leftovers, Leftover{Column: name, Type: g.Column.Type, Reason: g.Reason, Likely: g.Likely})
		}
	}
	return suspects, leftovers
}

// blockLikelyReferences keeps the plugin from taking over a key while a column that probably holds one is narrow. A lax
// sql_mode would store the column's largest value in place of a snowflake, and so would INSERT IGNORE in any mode.
func (p planner) blockLikelyReferences() {
	v := p.survey
	if !slices.ContainsFunc(v.keys, func(k *key) bool { return k.state != Switched && k.state != Finished }) {
		return
	}
	for _, g := range v.guesses {
		if !g.Likely {
			continue
		}
		name := v.columnName(g.Column)
		remedy := "widen it with --column " + shell.Word(name)
		if g.Column.WideType() == "" {
			remedy = "change its type by hand"
		} else if g.Parent != nil {
			remedy = "widen it with --reference " + shell.Word(name+"="+v.columnName(g.Parent))
		}
		p.block("%s is %s, too narrow for the key that it seems to hold (%s): %s, or if it holds no key, pass --dismiss %s",
			name, g.Column.Type, g.Reason, remedy, shell.Word(name))
	}
}
