package plan

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlparse"
)

// An Aggregate says how the values of a group's parts make the group's.
type Aggregate uint8

// The aggregates. Any takes the value of one part.
const (
	Any Aggregate = iota
	Count
	Sum
	Least
	Greatest
	average // is planned as a sum and a count
)

func (f Aggregate) isExtreme() bool { return f == Least || f == Greatest }

var aggregates = map[string]Aggregate{"count": Count, "sum": Sum, "total": Sum, "min": Least, "max": Greatest, "avg": average}

// aggregateOf returns Any unless the expression is a call of an aggregate that can be merged.
func aggregateOf(e *sqlparse.Expr) Aggregate {
	f := aggregates[e.Name]
	// SQLite's min and max of several values are no aggregates.
	if e.Kind != sqlparse.Call || e.Table != "" || f != Count && (len(e.Args) == 0 || len(e.Args) > 1 && !e.Filtered) {
		return Any
	}
	return f
}

// hasCall reports whether an expression has a call that matches, other than that of a window.
func hasCall(e *sqlparse.Expr, matches func(*sqlparse.Expr) bool) bool {
	if e == nil {
		return false
	}
	args := e.Args
	if e.Kind == sqlparse.Window && len(args) > 0 && args[0].Kind == sqlparse.Call {
		args = slices.Concat(args[0].Args, args[1:])
	}
	return e.Kind == sqlparse.Call && matches(e) || slices.ContainsFunc(args, func(arg *sqlparse.Expr) bool { return hasCall(arg, matches) })
}

func hasAggregate(e *sqlparse.Expr) bool {
	return hasCall(e, func(call *sqlparse.Expr) bool { return aggregateOf(call) != Any })
}

// scalars are the servers' own functions that a subquery may call and still give one row for each of its table's. For the
// outermost query the database is asked instead.
var scalars = strings.Fields(`abs cast ceil ceiling char_length coalesce concat concat_ws convert date date_add date_format date_part date_sub
	date_trunc datediff datetime day decimal extract floor greatest hour if ifnull iif instr json_extract json_unquote julianday least left length
	lower ltrim mod month now nullif numeric power replace right round rtrim sign strftime substr substring timestampdiff to_char trim
	unix_timestamp upper varchar week year`)

// mayAggregate reports whether an expression may make one row of all.
func mayAggregate(e *sqlparse.Expr) bool {
	return hasCall(e, mayBeAggregate) || e.Has(aggregatesOutwards)
}

func mayBeAggregate(call *sqlparse.Expr) bool {
	return call.Table != "" || !slices.Contains(scalars, call.Name)
}

// aggregatesOutwards finds a subquery with an aggregate of none but an outer query's columns, which is then that query's.
func aggregatesOutwards(e *sqlparse.Expr) bool {
	return e.Query != nil && slices.ContainsFunc(e.Query.Selects, func(s *sqlparse.Select) bool {
		isColumn := func(c *sqlparse.Expr) bool { return c.Kind == sqlparse.Column }
		isOwn := func(c *sqlparse.Expr) bool {
			return isColumn(c) && slices.ContainsFunc(s.From, func(from *sqlparse.Source) bool { return c.Table == "" || c.Table == from.Alias })
		}
		outwards := func(call *sqlparse.Expr) bool { return mayBeAggregate(call) && call.Has(isColumn) && !call.Has(isOwn) }
		return slices.ContainsFunc(computed(s, e.Query), func(e *sqlparse.Expr) bool { return hasCall(e, outwards) || e.Has(aggregatesOutwards) })
	})
}

const rowNumberObstacle = "each database would count ROWNUM by itself"

// countsRows finds MariaDB's ROWNUM.
func (p *Plan) countsRows(e *sqlparse.Expr) bool {
	return p.server.hasRowNum && e.Has(func(e *sqlparse.Expr) bool {
		return e.Name == "rownum" && e.Table == "" && (e.Kind == sqlparse.Column || e.Kind == sqlparse.Call)
	})
}
