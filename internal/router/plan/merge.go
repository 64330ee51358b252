package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// A Merge says how a statement's answers from several databases make one.
type Merge struct {
	// Obstacle says why they do not.
	Obstacle string
	// NeedsColumns is true if a name may be a column's or an alias. The rest then comes from MergeWith.
	NeedsColumns bool
	// Calls are expressions in which no function may be an aggregate.
	Calls []Fragment
	// RepeatsRoutine is true if a key may call a stored routine, which each database then calls more than once for a row.
	RepeatsRoutine bool
	// Attached are the tables of which no row may have NULL for its shard key.
	Attached []*placement.Table

	// Keys are what each database adds to its rows.
	Keys []Key
	// Groups is set if a row of the answer is made of rows from several databases.
	Groups *Groups
	// Order is the statement's, or if it asks for none, the one in which one database usually answers.
	Order []Order
	// ByID is true if that starts with a table's shard key or ID.
	ByID bool
	// Limit and Offset are nil if there is none.
	Limit, Offset *Value
	// SkipsLocked is true if the statement passes over the rows that others hold.
	SkipsLocked bool

	// sortedPerKey is true if the only obstacle is the order of a subquery that numbers the rows of each shard key.
	sortedPerKey bool
	edits        []edit
	// shuffles are the terms of the order that are random numbers. Each database has to sort by the very number that it gives.
	shuffles []sqlparse.Span
	// defaultOrderBy is the ORDER BY that a statement with none needs before a limit.
	defaultOrderBy Fragment
}

// Hinders reports whether there is an obstacle. A preload needs no order between its parents.
func (m *Merge) Hinders(preload bool) bool { return m.Obstacle != "" && (!preload || !m.sortedPerKey) }

// A Key is an expression whose values are compared, or added up.
type Key struct {
	Expr Fragment
	// Like is an expression with the collation in which they are compared. SQLite's aggregates lose that of their argument.
	Like Fragment
	// Collates is the name of the column in Like, if the parts of a UNION have others whose collation would count if it had none.
	Collates string
	// Integer and Digits are true if it is known to be an integer, or a decimal ID as text.
	Integer, Digits bool
	// Whole is true if values that begin alike must be told apart, and not only sorted.
	Whole bool
	// Extreme is true of a MIN or MAX, which goes by an ENUM's text.
	Extreme bool
	// Computed is true if a formula uses it.
	Computed bool
	// Use is what a formula takes it for.
	Use Use
	// Distinct is true of an item of a SELECT DISTINCT.
	Distinct bool
	// Argument is an aggregate's, or nil.
	Argument Fragment
	// Added is true of a sum.
	Added bool
	// Quotient is true if MySQL may know more of its digits than it gives out.
	Quotient bool
}

// An Order is one term of the order.
type Order struct {
	// By is a key. With groups it is one of their values or formulas.
	By                     Result
	Descending, NullsFirst bool
}

// A builder plans the merge of one SELECT.
type builder struct {
	Merge
	*sqlparse.Select
	plan    *Plan
	query   *sqlparse.Query
	scope   *scope
	dialect db.Dialect
	server  traits
	columns Columns

	// aliases has the item for each name inside an expression that is an item's.
	aliases map[*sqlparse.Expr]*sqlparse.Expr
	// spelling has the text of expressions that the statement does not have.
	spelling map[*sqlparse.Expr]Fragment
	// grouped are the expressions by which each database groups.
	grouped []*sqlparse.Expr
	// uses has the operands of formulas that are taken for something other than what they are.
	uses map[*sqlparse.Expr]Use
	// sourcesDivide reports whether a subquery in FROM or WITH has a division.
	sourcesDivide func() bool
	// sortedExtreme is the MIN or MAX that is being planned as a whole term of the order.
	sortedExtreme *sqlparse.Expr
}

func (b *builder) refuse(why string) { b.Obstacle = cmp.Or(b.Obstacle, why) }

// MergeWith plans a query's merge. The columns are nil until it has said that it needs them.
func (p *Plan) MergeWith(columns Columns) Merge {
	q := p.Statement.Body.(*sqlparse.Query)
	if left := p.newBudget(); !left.spend(mergeCost(q)) {
		return Merge{Obstacle: "it has too many terms to group or sort by for the size of its list, or its expressions are nested too deeply"}
	}
	b := &builder{
		Select: q.Selects[0], plan: p, query: q, scope: p.scope, dialect: p.Statement.Dialect, server: p.server, columns: columns,
		aliases: map[*sqlparse.Expr]*sqlparse.Expr{}, spelling: map[*sqlparse.Expr]Fragment{}, uses: map[*sqlparse.Expr]Use{},
	}
	b.sourcesDivide = sync.OnceValue(b.findDivision)
	b.build()
	if b.NeedsColumns { // what else it has found may rest on a wrong guess
		return Merge{NeedsColumns: true}
	}
	return b.Merge
}

func (b *builder) build() {
	q, s, r := b.query, b.Select, b.plan.relation
	switch {
	case len(s.From) == 0:
		b.refuse("only a subquery reads the table. Send the subquery by itself, and for EXISTS select COUNT(*) or a row with LIMIT 1")
	case len(r.carriers) == 0:
		b.refuse(r.why)
	case slices.Contains(s.Options, "sql_calc_found_rows") || len(s.Items) == 0 || s.Items[0].End == 0:
		b.refuse("it is not a plain SELECT")
	case q.Uneven || slices.ContainsFunc(q.Order, func(term sqlparse.OrderTerm) bool { return term.Custom }):
		b.refuse("it has WITH TIES, ROWS EXAMINED or ORDER BY ... USING")
	}
	if b.Obstacle != "" {
		return
	}
	b.Limit, b.Offset, b.SkipsLocked = b.plan.countOf(q.Limit), b.plan.countOf(q.Offset), q.SkipsLocked
	order := slices.Clone(q.Order)
	for i := range order {
		order[i].Expr = b.orderTerm(order[i].Expr)
	}

	groups := s.Group != nil || slices.ContainsFunc(computed(s, q), hasAggregate)
	local := r
	if groups {
		local = r.narrowed(r.within(groupKeys(s, b.scope)), "")
	}
	groupsSpan := local.carriers == nil
	local = local.windowed(s, q, b.scope)
	if local.carriers == nil && slices.ContainsFunc(computed(s, q), hasWindow) {
		b.refuse(windowObstacle)
	}
	if isDistinct(s) {
		local = local.narrowed(local.within(local.distinctKeys(s, b.scope)), "")
		if !b.keepsDistinct(order) {
			local.carriers = nil
		}
	}
	switch {
	case local.carriers != nil:
		b.Attached = withTables(nil, local.carriers[0].unlessDetached)
		b.mergeRows(order, r.sorted)
	case s.Rollup || s.DistinctOn != nil:
		b.refuse("it has a ROLLUP, grouping sets, or a DISTINCT ON without the shard key")
	case isDistinct(s) && groups, slices.ContainsFunc(computed(s, q), hasWindow):
		b.refuse("it has a DISTINCT on top of groups or windows")
	default:
		b.Attached = withTables(nil, r.carriers[0].unlessDetached)
		b.mergeGroups(order, groups && groupsSpan)
	}
}

func hasWindow(e *sqlparse.Expr) bool {
	return e.Has(func(e *sqlparse.Expr) bool { return e.Kind == sqlparse.Window })
}

// countOf returns the number of a LIMIT or an OFFSET. One beyond 63 bits is MySQL's way to say that there is no limit.
func (p *Plan) countOf(e *sqlparse.Expr) *Value {
	if e == nil {
		return nil
	}
	count := p.valueOf(e)
	if _, err := strconv.ParseUint(e.Name, 10, 64); e.Kind == sqlparse.Number && err == nil && !count.constant.Known {
		count.constant.Null = true
	} else if e.Kind == sqlparse.Opaque && strings.ReplaceAll(p.text(e.Span), " ", "") == "-1" {
		count.constant = Operand{ID: -1, Known: true}
	}
	return &count
}

// keepsDistinct reports whether the keys of an order can be added to a DISTINCT list without telling more rows apart.
func (b *builder) keepsDistinct(order []sqlparse.OrderTerm) bool {
	return b.DistinctOn != nil || !slices.ContainsFunc(order, func(term sqlparse.OrderTerm) bool {
		e := term.Expr
		covers := func(item sqlparse.Item) bool {
			star := item.Expr.Table
			if isStar(item) {
				return star == "" || e.Kind == sqlparse.Column && (e.Table == star || len(b.scope.sources) == 1)
			}
			return item.Expr == e && b.scope.own(e).node != nil
		}
		return !slices.ContainsFunc(b.Items, covers)
	})
}

// mergeRows is for a query each of whose rows comes from one database.
func (b *builder) mergeRows(order []sqlparse.OrderTerm, sortedWithin bool) {
	for _, term := range b.Group {
		b.grouped = append(b.grouped, cmp.Or(itemAt(b.Select, term.Expr), b.output(term.Expr.Name), term.Expr), term.Expr)
	}
	if b.Group == nil {
		b.mayUseAliases(b.Having, true)
		for _, item := range b.Items {
			b.mustBeScalar(item.Expr)
		}
		b.mustBeScalar(b.Having)
	}
	if order == nil && sortedWithin {
		inner := b.scope.sources[0].Query
		b.sortedPerKey = b.Obstacle == "" && b.query.Paging == nil && inner != nil && slices.ContainsFunc(computed(inner.Selects[0], inner), hasWindow)
		b.refuse("its order comes from a subquery: give the query around that an ORDER BY")
	} else if order == nil {
		order = b.defaultOrder()
	}
	for i, term := range order {
		if b.Group == nil {
			b.mustBeScalar(term.Expr)
		}
		b.Order = append(b.Order, b.orderBy(term, Result{Index: b.key(term.Expr)}))
		if b.isShuffle(term.Expr) {
			b.shuffles = append(b.shuffles, term.Expr.Span)
		}
		key := b.scope.own(term.Expr)
		b.ByID = b.ByID || i == 0 && key.node != nil
		// Rows that tie on a key are in one database, which has put them in order.
		if key.node != nil && !key.nullable && !key.sealed && !key.mayBeDetached() && b.isCarried(key) {
			break
		}
	}
}

func (b *builder) isCarried(key ref) bool {
	return slices.ContainsFunc(b.plan.relation.carriers, func(c carrier) bool { return c.node.reaches(key.node) })
}

// defaultOrder returns the order of a query that asks for none: that of its groups, or else of its main table's IDs.
func (b *builder) defaultOrder() (order []sqlparse.OrderTerm) {
	main := b.scope.sources[0]
	switch {
	case b.Group != nil && b.server.sortsGroups && !isDistinct(b.Select):
		for _, term := range b.Group {
			term.Expr = b.groupTerm(term.Expr)
			order = append(order, term)
		}
		b.defaultOrderBy = part(sqlparse.Span{Start: b.Group[0].Expr.Start, End: b.GroupEnd})
	case b.Group == nil && !isDistinct(b.Select) && main.Table.Name != "" && main.Query == nil && b.plan.sharded(main.Table) != nil && !main.optional:
		t := b.plan.sharded(main.Table)
		name := cmp.Or(t.ID, t.Key).Name
		id := &sqlparse.Expr{Kind: sqlparse.Column, Table: main.Alias, Name: strings.ToLower(name)}
		b.defaultOrderBy = part(main.Label).In("{}." + b.dialect.Quote(name))
		b.spelling[id], order = b.defaultOrderBy, []sqlparse.OrderTerm{{Expr: id}}
	}
	return order
}

func (b *builder) orderBy(term sqlparse.OrderTerm, by Result) Order {
	o := Order{By: by, Descending: term.Descending, NullsFirst: term.Descending == b.server.sortsNullsLast}
	if term.Nulls != "" {
		o.NullsFirst = term.Nulls == "first"
	}
	return o
}

// key adds a key for an expression.
func (b *builder) key(e *sqlparse.Expr) int {
	b.mustBeSteady(e)
	k := Key{Expr: b.expanded(e), Integer: aggregateOf(e) == Count, Extreme: aggregateOf(e).isExtreme(), Quotient: b.mayHideDigits(e)}
	k.Like = k.Expr
	if b.contains(e, hasWindow) {
		k.Like = SQL("NULL")
	}
	if r := b.scope.own(e); r.node != nil {
		k.Digits, k.Integer = r.isText(), !r.isText()
	}
	// MySQL takes a grouped expression for one only if it stands alone. It has one value in the group.
	hasGrouped := func(e *sqlparse.Expr) bool {
		return e.Has(func(e *sqlparse.Expr) bool {
			return e.Kind != sqlparse.Column && !b.isDoubleQuoted(e) && b.isGrouped(e)
		})
	}
	if b.server.groupsWholeTermsOnly && b.contains(e, hasGrouped) && !b.contains(e, hasAggregate) && !b.contains(e, hasWindow) {
		k.Expr = k.Expr.In("MIN({})")
	}
	b.Keys = append(b.Keys, k)
	return len(b.Keys) - 1
}

func (b *builder) isGrouped(e *sqlparse.Expr) bool {
	return slices.ContainsFunc(b.grouped, func(term *sqlparse.Expr) bool { return b.isSame(e, term) })
}

// mustBeScalar has the database confirm that an expression gives one value for each row.
func (b *builder) mustBeScalar(e *sqlparse.Expr) {
	switch {
	case e == nil:
	case e.Kind == sqlparse.Window && len(e.Args) > 0:
		for _, arg := range slices.Concat(e.Args[0].Args, e.Args[1:]) {
			b.mustBeScalar(arg)
		}
	case b.contains(e, hasWindow):
		for _, arg := range e.Args {
			b.mustBeScalar(arg)
		}
	case e.Has(func(e *sqlparse.Expr) bool { return e.Kind == sqlparse.Call || e.Kind == sqlparse.Subquery }):
		call := b.expanded(e)
		// A function that returns a set would repeat a group's parts. PostgreSQL lets none into a COALESCE.
		if b.server.hasSetFunctions && b.Groups != nil && !isDistinct(b.Select) && !b.isGrouped(e) {
			call = call.In("COALESCE({})")
		}
		b.Calls = append(b.Calls, call)
	}
}

// UpTo returns the SQL condition of the rows that come no later than an ID, in an order that is ByID.
func (p *Plan) UpTo(m *Merge, id sqltype.ID) string {
	operator, value := " <= ", id.String()
	if m.Order[0].Descending {
		operator = " >= "
	}
	if m.Keys[0].Digits {
		value = "'" + value + "'"
	}
	column, _ := p.Build(Arguments{}, m.Keys[0].Expr)
	return column + operator + value
}

// AsksByShardKey reports whether a query starts its WHERE clause with the shard key, as a preload of children does.
// Each parent's rows then come from one database, in its order, and the order between parents does not matter. A table with no ID
// beside its shard key may be a root, of which a many2many preload gives one parent several.
func (p *Plan) AsksByShardKey(args []any) bool {
	if p.where == nil || !p.Table.HasID() {
		return false
	}
	terms := []*sqlparse.Expr{p.where}
	if p.where.Kind == sqlparse.And {
		terms = p.where.Args
	}
	// A polymorphic relation names its type first.
	if first := terms[0]; len(terms) > 1 && first.Kind == sqlparse.Equal && p.valueOf(first.Args[1]).In(args).Text {
		terms = terms[1:]
	}
	c := conditions{p.analyse(), p.scope, filteredNodes(p.scope.sources)}.of(terms[0])
	return c != nil && c.Table == p.Table && !c.ByID
}
