package fill

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/sqltype"
)

// A fill is one ID that the plugin put in a row.
type fill struct {
	field  *model.Field
	row    model.Row
	before any // see model.Field.Snapshot
}

// saved are rows whose foreign keys, or whose children's, GORM may have set.
type saved struct {
	schema *schema.Schema
	rows   reflect.Value
}

// A ledger lists the IDs that a statement filled, so that they can be taken back. A leftover ID would
// turn a later Save into an upsert, which on MySQL overwrites whichever row has the same unique key.
type ledger struct {
	listed  []fill       // reached through the methods, which list the column first
	column  model.Column // filled in every row, and listed only when that is needed
	repeats bool         // one struct is in the batch twice
	nested  []fill       // those of the statement's associations
	saved   []saved

	mu      sync.Mutex
	written []reflect.Value // batches that the database has, or may have
}

// fills returns the IDs of the statement's own rows. The INSERTs of several shards may ask at once.
func (l *ledger) fills() []fill {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.column.Len() {
		l.listed = append(l.listed, fill{field: l.column.Field, row: l.column.At(i)})
	}
	l.column = model.Column{}
	return l.listed
}

// Rows returns the identities of the rows in which a field has been filled.
func (l *ledger) Rows(f *model.Field) map[uintptr]bool {
	rows := map[uintptr]bool{}
	for _, done := range l.fills() {
		if done.field == f {
			rows[done.row.Identity()] = true
		}
	}
	return rows
}

// TakeBack unsets the fields that were filled in rows which an upsert has passed over.
func (l *ledger) TakeBack(rows map[uintptr]bool) {
	for _, f := range l.fills() {
		if rows[f.row.Identity()] {
			f.field.Restore(f.row, f.before)
		}
	}
}

func (l *ledger) add(f fill) { l.listed = append(l.fills(), f) }

func (l *ledger) addColumn(column model.Column) { l.listed, l.column = l.fills(), column }

func (l *ledger) record(f *model.Field, row model.Row) { l.add(fill{f, row, f.Snapshot(row)}) }

// undoWhere takes back some of the IDs of the statement's own rows.
func (l *ledger) undoWhere(chosen func(fill) bool) {
	l.undo(slices.DeleteFunc(slices.Clone(l.fills()), func(f fill) bool { return !chosen(f) }))
	l.listed = slices.DeleteFunc(l.listed, chosen)
}

func (l *ledger) markWritten(rows reflect.Value) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written = append(l.written, rows)
}

// absorb makes another ledger's IDs stand or fall with this one's transaction.
func (l *ledger) absorb(other *ledger) {
	l.nested = append(append(l.nested, other.fills()...), other.nested...)
	l.saved = append(l.saved, other.saved...)
}

// undoAll takes back every ID, after a rollback.
func (l *ledger) undoAll() {
	l.undo(append(l.fills(), l.nested...))
	l.listed, l.nested = nil, nil
}

// undoUnwritten takes back the IDs of the statement's own rows that never reached a table.
func (l *ledger) undoUnwritten(s *schema.Schema) {
	written := map[uintptr]bool{}
	for _, batch := range l.written {
		rows, _ := model.RowsOf(batch, s) // checked before the INSERT
		maps.Copy(written, identities(rows))
	}
	l.undoWhere(func(f fill) bool { return !written[f.row.Identity()] })
}

func (l *ledger) undo(fills []fill) {
	gone := make(map[sqltype.ID]bool, len(fills))
	for _, f := range slices.Backward(fills) {
		if id, ok := f.field.Get(f.row); ok {
			gone[id] = true
		}
		f.field.Restore(f.row, f.before)
	}
	for _, s := range l.saved {
		s.clearReferences(gone)
	}
}

// clearReferences zeroes the foreign keys that GORM copied from IDs that are now gone.
func (s saved) clearReferences(gone map[sqltype.ID]bool) {
	r := &s.schema.Relationships
	rows, _ := model.RowsOf(s.rows, s.schema) // anything else has no associations
	for _, row := range rows.All {
		if row.IsMap() {
			continue
		}
		for _, relation := range slices.Concat(r.BelongsTo, r.HasOne, r.HasMany) {
			holders := row.Value
			if relation.Type != schema.BelongsTo {
				if _, empty := relation.Field.ValueOf(context.Background(), row.Value); empty {
					continue
				}
				holders = reflect.Indirect(relation.Field.ReflectValueOf(context.Background(), row.Value))
			}
			for _, ref := range relation.References {
				clearReference(ref.ForeignKey, holders, gone)
			}
		}
	}
}

func clearReference(foreignKey *schema.Field, holders reflect.Value, gone map[sqltype.ID]bool) {
	f := &model.Field{Field: foreignKey}
	rows, _ := model.RowsOf(holders, foreignKey.Schema)
	for _, row := range rows.All {
		if id, ok := f.Get(row); ok && gone[id] && row.CanAddr() {
			f.Clear(row)
		}
	}
}
