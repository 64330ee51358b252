package plan

import (
	"database/sql"
	"database/sql/driver"
	"math"
	"reflect"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// An Operand is a value as routing sees it.
type Operand struct {
	ID    sqltype.ID
	Known bool
	Null  bool
	// Text is true of a string that is no ID.
	Text bool
}

// OperandOf returns the integer that a database would receive for an argument, if that is certain.
func OperandOf(value any) Operand {
	switch v := value.(type) {
	case sqltype.ID:
		return Operand{ID: v, Known: true}
	case int64:
		return Operand{ID: sqltype.ID(v), Known: true}
	}
	switch v := driverValue(value); {
	case !v.IsValid():
		return Operand{Null: true}
	case v.CanInt():
		return Operand{ID: sqltype.ID(v.Int()), Known: true}
	case v.CanUint():
		return Operand{ID: sqltype.ID(v.Uint()), Known: v.Uint() <= math.MaxInt64}
	case v.Kind() == reflect.String:
		return parseOperand(v.String())
	}
	return Operand{}
}

// OperandIn is OperandOf for a field of a struct.
func OperandIn(field reflect.Value) Operand {
	switch {
	case !field.IsValid():
		return Operand{Null: true}
	case field.Type() == idType: // the usual key, which is spared an allocation
		return Operand{ID: sqltype.ID(field.Int()), Known: true}
	}
	return OperandOf(field.Interface())
}

var idType = reflect.TypeFor[sqltype.ID]()

// driverValue returns what a driver gets for an argument, which is invalid for NULL.
func driverValue(value any) reflect.Value {
	if named, ok := value.(sql.NamedArg); ok {
		value = named.Value
	}
	v := reflect.ValueOf(value)
	if valuer, ok := value.(driver.Valuer); ok && (v.Kind() != reflect.Pointer || !v.IsNil()) {
		inner, err := valuer.Value()
		if err != nil {
			return reflect.ValueOf(err) // which is no ID; the driver reports it
		}
		v = reflect.ValueOf(inner)
	}
	return reflect.Indirect(v)
}

func parseOperand(text string) Operand {
	id, err := sqltype.Parse(text)
	return Operand{ID: id, Known: err == nil, Text: err != nil}
}

// A Value is an operand in the text, or the place of one among the arguments. The zero Value is not known.
type Value struct {
	constant   Operand
	argument   int
	isArgument bool
}

// In returns the operand for a statement's arguments.
func (v Value) In(args []any) Operand {
	if v.isArgument {
		return OperandOf(args[v.argument])
	}
	return v.constant
}

func (p *Plan) valueOf(e *sqlparse.Expr) Value {
	switch {
	case e == nil:
	case e.Kind == sqlparse.Integer:
		return p.valueOf(e.Args[0])
	case e.Kind == sqlparse.Argument:
		return Value{argument: p.Statement.Marks[e.Mark].Argument, isArgument: true}
	case e.Kind == sqlparse.Null:
		return Value{constant: Operand{Null: true}}
	case e.Kind == sqlparse.Text:
		return Value{constant: parseOperand(e.Name)}
	case e.Kind == sqlparse.Number:
		number := parseOperand(e.Name)
		return Value{constant: Operand{ID: number.ID, Known: number.Known}}
	}
	return Value{}
}

// An array is the argument of PostgreSQL's = ANY: a slice, or a text such as {1,2}.
type array struct {
	elements reflect.Value
	isText   bool
}

func arrayOf(value any) (a array, ok bool) {
	switch v := driverValue(value); {
	case !v.IsValid():
		return parseArray("{}") // NULL matches no row either
	case v.Kind() == reflect.String:
		return parseArray(v.String())
	case v.Kind() != reflect.Slice:
		return a, false
	case v.Type().Elem().Kind() == reflect.Uint8:
		return parseArray(string(v.Bytes()))
	default:
		return array{elements: v}, true
	}
}

// parseArray takes only arrays of IDs, whose elements have no comma or quote within them.
func parseArray(text string) (a array, ok bool) {
	inner, opened := strings.CutPrefix(text, "{")
	inner, closed := strings.CutSuffix(inner, "}")
	var texts []string
	if inner != "" {
		texts = strings.Split(inner, ",")
	}
	return array{reflect.ValueOf(texts), true}, opened && closed
}

func (a array) at(i int) Operand {
	if !a.isText {
		return OperandOf(a.elements.Index(i).Interface())
	}
	text := strings.TrimSpace(a.elements.Index(i).String())
	if strings.EqualFold(text, "null") {
		return Operand{Null: true}
	}
	if len(text) > 1 && text[0] == '"' && text[len(text)-1] == '"' {
		text = text[1 : len(text)-1]
	}
	return parseOperand(text)
}

// pick returns some of the elements, as an argument of the same form.
func (a array) pick(indexes []int) any {
	picked := reflect.MakeSlice(a.elements.Type(), len(indexes), len(indexes))
	for i, index := range indexes {
		picked.Index(i).Set(a.elements.Index(index))
	}
	if a.isText {
		return "{" + strings.Join(picked.Interface().([]string), ",") + "}"
	}
	return picked.Interface()
}
