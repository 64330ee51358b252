package upsert

import (
	"slices"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
)

// An Insert is one INSERT into one database, with what is known of its new IDs.
type Insert struct {
	Tables   *catalog.Cache
	Plan     *model.Plan
	Conflict Conflict
	Assigner handover.Assigner
	Fills    Fills
	// GuardColumn is the column that a guard assigns to itself on MySQL, or "" if the server lets it assign none.
	GuardColumn string
	// OnVitess is true if the server may drop a row that meets none.
	OnVitess bool
	// IsAssociation is true if other rows are about to refer to these, and HasTwice if one struct is in the batch twice.
	IsAssociation, HasTwice bool
}

// Fills are the IDs that the plugin has put in a statement's rows.
type Fills interface {
	// Rows returns the identities of the rows in which a field has been filled.
	Rows(f *model.Field) map[uintptr]bool
	// TakeBack unsets the fields that were filled in some rows.
	TakeBack(rows map[uintptr]bool)
	// Send runs the INSERT, and notes whether its rows may now exist.
	Send(tx *gorm.DB, insert func(*gorm.DB))
}

// Run sends the INSERT.
func (in *Insert) Run(tx *gorm.DB, insert func(*gorm.DB)) {
	if in.Tables.Asks && statement.Dialect(tx.Statement).Known() {
		insert = in.refusingRepeats(insert)
	}
	if in.Conflict.Tolerated() {
		in.upsert(tx, insert)
	} else {
		in.Fills.Send(tx, insert)
	}
}

func (in *Insert) assigned() bool { return in.Assigner.Mode == handover.ByDatabase }

// filled returns the fields that have been filled in some row, the primary key first.
func (in *Insert) filled() []*model.Field {
	return slices.DeleteFunc(slices.Clone(in.Plan.Auto), func(f *model.Field) bool { return len(in.Fills.Rows(f)) == 0 })
}
