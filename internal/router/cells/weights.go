package cells

import "regexp"

// MySQL can give the bytes by which it sorts a text: its weight. Where a collation does not pad with spaces, weights compare
// as their texts do, and the server sorts by the whole of them, whatever max_sort_length says.

var (
	// weighingVersion matches the servers of which that is known: MySQL from 8.0.33 on. MariaDB sorts by a text's beginning only.
	weighingVersion   = regexp.MustCompile(`^(8\.0\.(3[3-9]|[4-9]\d)|8\.[1-9]|9\.)`)
	unpaddedCollation = regexp.MustCompile(`^utf8mb4_\w*0900_\w+$`)
)

// HasWeights reports whether a server's weights put the texts of a collation in their exact order.
func HasWeights(version, collation string) bool {
	return weighingVersion.MatchString(version) && unpaddedCollation.MatchString(collation)
}

// otherCollation stands in place of the weight where a database's text has another collation than was expected. No weight is
// like it: a weight is UTF-8, or has an even length.
const otherCollation = "\xff"

// ByWeight returns the type with which text that would be ranked is compared here instead. The collation is one that HasWeights.
func (t Type) ByWeight(collation string) Type {
	t.Form, t.Columns = Weighted, []string{"{}", "IF(COLLATION({}) = '" + collation + "', WEIGHT_STRING({}), X'FF')"}
	return t
}

// LacksWeight reports whether a cell has come without the weight that it was asked for: its collation has changed, or it is so
// long that the weight might not fit max_allowed_packet.
func (t Type) LacksWeight(c Cell) bool {
	if t.Form != Weighted {
		return false
	}
	weight, _ := c[1].([]byte)
	return string(weight) == otherCollation || c[0] != nil && c[1] == nil
}
