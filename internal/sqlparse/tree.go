package sqlparse

import "github.com/gormflake/gormflake/internal/db"

// A Statement is one SQL text. It never changes. Names are in lower case.
type Statement struct {
	Dialect db.Dialect
	Text    string
	// Body is nil if the statement is unreadable.
	Body Body
	// With is the clause before a query or a write.
	With []With
	// Unreadable says why the statement is unreadable.
	Unreadable string
	// Opaque is true if not even the names in an unreadable statement are known, as when it is past a limit.
	Opaque bool

	// Tables holds every table that the statement names. Where that is not certain, it holds every name that may be one.
	Tables []TableName
	// Marks are the placeholders, in the order of the text, and Arguments is how many arguments they take.
	Marks     []Mark
	Arguments int
	// Named has the argument of each of SQLite's named placeholders.
	Named map[string]int
	// Sets is true if the statement may change a setting or a variable of its session.
	Sets bool
	// Locks is true if any part of it asks for a lock that lasts until its transaction ends.
	Locks bool
	// Ends is true if a COMMIT or a ROLLBACK is among several statements.
	Ends bool
	// HidesDefinition is true if several statements, or a DO block, have DDL that names no table.
	HidesDefinition bool
	// Uses is what it refers to when it runs. DDL only names its tables.
	Uses Uses
	// Asks is what it asks about its connection's earlier statements, and Changes what later ones will be told about it.
	Asks, Changes Facts
}

// A Body is a *Query, *Insert, *Update, *Delete, *Definition, *Setting, *Savepoint, Control or Other.
type Body interface{ isBody() }

func (*Query) isBody()      {}
func (*Insert) isBody()     {}
func (*Update) isBody()     {}
func (*Delete) isBody()     {}
func (*Definition) isBody() {}
func (*Setting) isBody()    {}
func (*Savepoint) isBody()  {}
func (Control) isBody()     {}
func (Other) isBody()       {}

// A TableName is a table as a statement writes it.
type TableName struct {
	// Schema is "" if the name has none.
	Schema, Name string
	// At is its offset in the text, unless it is guessed.
	At int
	// Nested is true inside a subquery or a WITH.
	Nested bool
	// Guessed is true of a word that may be no table, and may have a schema.
	Guessed bool
}

// A With is one entry of a WITH clause.
type With struct {
	Name string
	// Renamed is true if it gives the columns new names.
	Renamed   bool
	Recursive bool
	Body      Body
}

// A Query is a SELECT, or several that are put together.
type Query struct {
	With    []With
	Selects []*Select
	// Operator is the first of UNION, INTERSECT and EXCEPT between them. Appends is true if there is no other than UNION ALL.
	Operator string
	Appends  bool
	Tail
}

// A Tail is the clauses that can end a query, and on MySQL and SQLite a write.
type Tail struct {
	// Start is the offset after the clause before these.
	Start int
	Order []OrderTerm
	// Limit and Offset are nil if there is none.
	Limit, Offset *Expr
	// OrderBy and Paging are the clauses that those come from.
	OrderBy Span
	Paging  []Span
	// Uneven is true if it does not end after a number of rows, as with TIES.
	Uneven bool
	// Locks are FOR UPDATE and its kin. SkipsLocked is true if they pass over the rows that others hold.
	Locks       []Span
	SkipsLocked bool
	// Into is true if the rows go to a table, a file or variables.
	Into bool
}

// An OrderTerm is one term of an ORDER BY.
type OrderTerm struct {
	Expr       *Expr
	Descending bool
	// Nulls is "first", "last" or "".
	Nulls string
	// Custom is true with PostgreSQL's USING.
	Custom bool
}

// A Select is one SELECT of a query.
type Select struct {
	// Nested is set, and nothing else but the offsets, for a query in parentheses.
	Nested *Query

	// Options are the words between SELECT and the list, such as distinct.
	Options []string
	// DistinctOn has the expressions of PostgreSQL's DISTINCT ON.
	DistinctOn []*Expr
	// Start is the offset of the word SELECT, and End the offset after its last clause before the query's Tail.
	Start, End int
	Items      []Item
	From       []*Source
	FromEnd    int
	Where      *Expr
	Group      []OrderTerm
	// GroupEnd is the offset after that clause, or after the one before it.
	GroupEnd int
	Rollup   bool
	Having   *Expr
	// Windows are those that it names.
	Windows map[string]*Expr
}

// An Item is one entry of a select list or a RETURNING.
type Item struct {
	Span
	Expr  *Expr
	Alias string
}

// A Join says how a source is joined to those before it.
type Join uint8

// The joins.
const (
	First     Join = iota
	InnerJoin      // also by a comma, and CROSS
	LeftJoin
	RightJoin
	FullJoin
)

// A Source is one entry of a FROM clause.
type Source struct {
	Span
	Join Join
	// Table has no Name for a subquery, a function, or sources in parentheses.
	Table TableName
	// Alias is the table's name if it has no other. Label is where the text has it.
	Alias string
	Label Span
	// On is nil for a join with USING, or with no condition.
	On *Expr
	// Using has the columns of USING. Natural is true of a join that finds them itself.
	Using   []string
	Natural bool
	// Interleaved is true if an earlier join's condition comes after this one's, so that the joins nest in another way.
	Interleaved bool
	// Group is set for sources in parentheses, Query for a subquery, and Function for a function's rows.
	Group    []*Source
	Query    *Query
	Function *Expr
	Lateral  bool
	// Inside is what stands between its parentheses.
	Inside Span
	// Renamed is true if its columns get new names.
	Renamed bool
}

// Flatten returns sources with those in parentheses in the place of their group.
func Flatten(sources []*Source) []*Source { return appendFlat(nil, sources) }

func appendFlat(flat, sources []*Source) []*Source {
	for _, s := range sources {
		if s.Group == nil {
			flat = append(flat, s)
		}
		flat = appendFlat(flat, s.Group)
	}
	return flat
}

// An Assignment gives a column a value.
type Assignment struct {
	// Table is the name before the column's, or "".
	Table, Column string
	// Value is nil where the column gets part of a row or of an array.
	Value *Expr
}

// An Insert is an INSERT or a REPLACE.
type Insert struct {
	Table   TableName
	Columns []string
	// List is where the columns are named, or would be.
	List Span
	// Rows are those of VALUES, or the one of MySQL's SET, each with an argument for every column. They are nil for a query.
	Rows  []*Expr
	Query *Query
	// Upsert is true if the statement can skip, update or replace a stored row.
	Upsert bool
	// Replaces is true of REPLACE, and of SQLite's other ways to meet a conflict than by skipping the row.
	Replaces bool
	// Targets has the columns of each ON CONFLICT. It is nil if a conflict on some other index is met too.
	Targets [][]string
	// Constraint is the one that PostgreSQL's ON CONFLICT names, or "".
	Constraint string
	// Updates are what it does to a stored row.
	Updates []Assignment
	// NewRow is MySQL's name for the row that it tries to insert, or "".
	NewRow string
}

// An Update is an UPDATE.
type Update struct {
	// Sources start with the table that is updated, and include those of FROM.
	Sources []*Source
	// Modified is true with IGNORE, OR REPLACE and their kin.
	Modified bool
	Set      []Assignment
	SetEnd   int
	Where    *Expr
	Tail
}

// A Delete is a DELETE.
type Delete struct {
	// Sources include the tables of USING.
	Sources []*Source
	// Targets are the aliases of those that MySQL deletes from, if the statement names them.
	Targets []string
	Where   *Expr
	Tail
}

// A Definition is DDL.
type Definition struct {
	// Verb is create, alter, drop, truncate and so on. Object is table, index, trigger, type, domain, extension,
	// collation or, for one that returns a trigger, function.
	Verb, Object string
	// Targets are the tables that it changes. There is none for an index or trigger that it names alone.
	Targets []TableName
	// Names are those of what it is about, where that is no table.
	Names []string
	// Dropped are the columns that it drops or renames.
	Dropped []string
	// Counted are the columns that it gives a counter, such as AUTO_INCREMENT or a sequence.
	Counted []string
	// Renames is true if a table gets another name or schema.
	Renames bool
	// Copies is true of a new table that is filled from a query.
	Copies bool
}

// A Setting does nothing but change settings or variables, to values that are the same in any database.
type Setting struct {
	// Lasting is true if the change outlives its transaction.
	Lasting bool
	// Resets is true if it goes back to the defaults, which outlives the transaction too but harms no connection.
	Resets bool
	// Constraints is the text of a SET CONSTRAINTS that names some.
	Constraints string
}

// A Savepoint is a SAVEPOINT, a ROLLBACK TO or a RELEASE.
type Savepoint struct {
	Action SavepointAction
	Name   string
}

// A SavepointAction is what a statement does to a savepoint.
type SavepointAction uint8

// The actions.
const (
	SetSavepoint SavepointAction = iota
	RollBackToSavepoint
	ReleaseSavepoint
)

// Control begins or ends a transaction.
type Control struct{}

// Other is any other statement.
type Other struct {
	// Describes is true if it only asks for the definition of the statement's one table.
	Describes bool
}

// An ExprKind says what an expression is.
type ExprKind uint8

// The kinds of expression.
const (
	Opaque   ExprKind = iota // anything else. Args are the operands that it has
	And                      // Args are the conditions
	Or                       // the same
	Equal                    // Args are the two sides
	In                       // Args are the left side, and then the list
	EqualAny                 // PostgreSQL's x = ANY(array). Args are the two
	Column                   // Table, which may be "", and Name
	Star                     // * or Table.*
	Argument                 // Mark is its place in the statement's Marks
	Number                   // Name is its text
	Text                     // the same
	Null                     // NULL
	Row                      // several Args in parentheses
	Array                    // ARRAY[Args]
	Call                     // Name is the function, and Args are the expressions in its parentheses
	Subquery                 // Query
	InQuery                  // Args are the left side and the Subquery
	Window                   // Args are the call, and what is in its OVER. Name is that of the window that it refers to
	Integer                  // a cast of the one Arg to a 64-bit integer, or to an array of them
)

// An Expr is an expression. One in parentheses has them in its span, and is otherwise as without them.
type Expr struct {
	Span
	Kind ExprKind
	// Distinct is true of a call with DISTINCT.
	Distinct bool
	// Negated is true of NOT IN, and Filtered of a call with FILTER or WITHIN GROUP, whose expressions are among its Args.
	Negated, Filtered bool
	// Partition has the expressions of a window's PARTITION BY.
	Partition []*Expr
	// Open is the offset of a call's parenthesis, and Close the offset after the call and its FILTER.
	Open, Close int
	Table, Name string
	Mark        int
	Args        []*Expr
	Query       *Query
}

// Has reports whether the expression, or one within it outside a subquery, matches.
func (e *Expr) Has(matches func(*Expr) bool) bool {
	if e == nil {
		return false
	}
	for _, arg := range e.Args {
		if arg.Has(matches) {
			return true
		}
	}
	return matches(e)
}
