package plan

import (
	"fmt"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// findPrograms lists the names behind which the database may have a view or a routine.
func (p *Plan) findPrograms() {
	seen := map[sqlparse.ProgramName]bool{}
	for _, name := range sqlparse.ProgramNames(p.Statement.Dialect, p.Statement.Uses) {
		t, _ := p.Tables.Find(name.Schema, name.Name)
		isBuiltIn := name.Schema == "" && p.Statement.Dialect.IsBuiltIn(name.Name)
		if !seen[name] && (name.Routine && !isBuiltIn || !name.Routine && t == nil) {
			seen[name], p.Programs = true, append(p.Programs, name)
		}
	}
}

// PartOf says why some views and routines may take one database's rows for a whole table, or returns "". One that cannot
// be read is suspect only in a shard.
func (p *Plan) PartOf(programs []sqlparse.Program, inShard bool) string {
	for _, program := range programs {
		for _, name := range program.Tables {
			if t, match := p.Tables.Find(name.Schema, name.Name); match == placement.Unclaimed || t != nil && !t.Broadcast {
				return fmt.Sprintf("%v uses the table %s, and would see the rows of one database only", program.ProgramName, name.Name)
			}
		}
	}
	if !inShard {
		return ""
	}
	if p.Statement.Uses.Builds {
		return "the statement builds its SQL at run time, and may use a sharded table"
	}
	for _, program := range programs {
		switch {
		case program.Unseen && !program.Routine:
			return fmt.Sprintf("a view reads %s, which the account may not see, and which may be a view over a sharded table (grant it SELECT and SHOW VIEW on that)", program.Name)
		case program.Hidden:
			return fmt.Sprintf("%v may use a sharded table, and the account may not read its definition (%s)", program.ProgramName, GrantToRead(program))
		case program.Builds:
			return fmt.Sprintf("%v builds its SQL at run time, and may use a sharded table", program.ProgramName)
		}
	}
	return ""
}

// LooksLikeAggregate reports whether a merge would take a call of a stored routine for one of an aggregate, such as SQLite's total.
func LooksLikeAggregate(program sqlparse.Program) bool {
	return program.Routine && program.Schema == "" && aggregates[program.Name] != Any
}

// GrantToRead says how an account gets to see a program's definition.
func GrantToRead(program sqlparse.Program) string {
	if program.Routine {
		return "grant it SHOW_ROUTINE, or on MariaDB SELECT on mysql.proc"
	}
	return "grant it SHOW VIEW"
}
