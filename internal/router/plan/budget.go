package plan

import "github.com/gormflake/gormflake/internal/sqlparse"

// Planning takes time and memory in line with the text. Some steps go over one part of a statement once for each of another's, which
// costs nothing in the statements that people write. Those steps have a budget, and give up when it is spent.

// maxMentions is how often a statement may use tables. It bounds the work on the graph.
const maxMentions = 500

// A budget is the work that is left, in bytes or expressions to go over.
type budget int

const budgetPerByte = 8

// baseBudget is what the shortest statement has.
var baseBudget = 1 << 18

func (p *Plan) newBudget() budget { return budget(baseBudget + budgetPerByte*len(p.Statement.Text)) }

// spend reports whether the work is within the budget.
func (b *budget) spend(work int) bool {
	*b -= budget(work)
	return *b >= 0
}

// mergeCost bounds how many expressions the plan of a merge goes over. It searches each expression again for each that is around
// it, compares each term of the groups and the order with all the others and the list, and writes out an item wherever it is named.
func mergeCost(q *sqlparse.Query) int {
	s := q.Selects[0]
	terms, nodes, depths := len(s.Group)+len(q.Order), 0, 0
	if isDistinct(s) {
		terms += len(s.Items)
	}
	isAlias := map[string]bool{}
	for _, item := range s.Items {
		isAlias[item.Alias] = true
	}
	var visit func(e *sqlparse.Expr, depth int, mayUseAliases bool)
	visit = func(e *sqlparse.Expr, depth int, mayUseAliases bool) {
		if e == nil {
			return
		}
		nodes, depths = nodes+1, depths+depth
		if e.Distinct {
			terms += len(e.Args)
		} else if mayUseAliases && isBare(e) && isAlias[e.Name] {
			terms++
		}
		for _, arg := range e.Args {
			visit(arg, depth+1, mayUseAliases)
		}
	}
	for _, item := range s.Items {
		visit(item.Expr, 0, false)
	}
	visit(s.Having, 0, true)
	for _, list := range [][]sqlparse.OrderTerm{s.Group, q.Order} {
		for _, term := range list {
			visit(term.Expr, 0, !isBare(term.Expr))
		}
	}
	return depths + terms*nodes
}
