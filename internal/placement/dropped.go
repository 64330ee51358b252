package placement

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
)

// DroppedPrefix starts the names of the home database's entries that list the foreign keys which a move was told to drop.
const DroppedPrefix = "dropped:"

// DroppedEntry returns the name of that entry for the move that starts from a generation.
func DroppedEntry(generation int) string { return DroppedPrefix + strconv.Itoa(generation) }

// A DroppedKey is a foreign key that has been given up in a move.
type DroppedKey struct {
	Name          string   `json:"name"`
	Child         string   `json:"child"`
	Columns       []string `json:"columns"`
	Parent        string   `json:"parent"`
	ParentColumns []string `json:"parent_columns"`
}

// Is reports whether a key has the same tables and columns. A model may know it by another name than the database did.
func (k DroppedKey) Is(other schema.ForeignKey) bool {
	return strings.EqualFold(k.Child, other.Child) && strings.EqualFold(k.Parent, other.Parent) && slices.EqualFunc(k.Columns, other.Columns, strings.EqualFold)
}
