package plan

import (
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
)

// Arguments are those of one call.
type Arguments struct {
	// Values has one for each of the statement's arguments, in their order.
	Values []any
	// Options are pgx's, which go before them.
	Options []any
	// Parts has the slots of each part of a Union, once the router has found them.
	Parts []placement.Slots
}

// Bind matches what the application has passed to the statement's placeholders.
func (p *Plan) Bind(passed []any) (Arguments, error) {
	s, args := p.Statement, Arguments{Values: passed}
	for len(args.Values) > s.Arguments && isDriverOption(args.Values[0]) {
		args.Options, args.Values = append(args.Options, args.Values[0]), args.Values[1:]
	}
	if len(args.Values) != s.Arguments {
		return args, p.unbound(fmt.Sprintf("it has %d placeholders and %d arguments", s.Arguments, len(args.Values)))
	}
	if !p.server.bindsByName || !slices.ContainsFunc(passed, isNamed) {
		return args, nil
	}
	args.Values = make([]any, len(passed))
	taken := make([]bool, len(passed))
	for at, value := range passed {
		known := true
		if named, ok := value.(sql.NamedArg); ok {
			at, known = s.Named[named.Name]
			value = named.Value
		}
		if !known || taken[at] {
			return args, p.unbound("its named arguments do not match its placeholders one to one")
		}
		args.Values[at], taken[at] = value, true
	}
	return args, nil
}

func (p *Plan) unbound(why string) error {
	if p.Table == nil {
		return cannotCopy(p.Broadcast[0], why)
	}
	return p.NoKey(why)
}

func isNamed(value any) bool {
	_, named := value.(sql.NamedArg)
	return named
}

// isDriverOption knows pgx's options by name, so that the module links no driver.
func isDriverOption(value any) bool {
	return value != nil && strings.HasPrefix(reflect.TypeOf(value).String(), "pgx.Query")
}
