package engine

import (
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/rowcopy"
)

// NoSlot is the slot of a row that has no valid key.
const NoSlot = -1

// Labels has a database group the rows by their slots, and report the IDs that are not in their rows' slots.
func (t *Table) Labels() rowcopy.Labels {
	labels := rowcopy.Labels{Group: t.Placement.IfMalformed(t.Dialect, "-1", "COALESCE("+t.Placement.Slot(t.Dialect)+", -1)")}
	if t.Placement.HasID() {
		labels.ID = t.Placement.StrayID(t.Dialect)
	}
	return labels
}

// InSlots returns the condition that a row is in one of some slots.
func (t *Table) InSlots(slots placement.Slots) string {
	return t.Placement.Slot(t.Dialect) + " IN " + slots.List()
}
