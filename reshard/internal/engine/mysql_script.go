package engine

import (
	"context"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

const (
	// moverVariable is set in the mover's session. A target's triggers have fired in the source already, and test it.
	moverVariable = "@gormflake_mover"
	silenceStart  = "IF " + moverVariable + " IS NULL THEN\n"
)

func (e *mysql) Script(ctx context.Context, s *Schema, omit []schema.ForeignKey) (steps []Step, err error) {
	steps = s.marks(db.MySQL)
	for _, table := range s.Made() {
		shown, err := schema.Name{Schema: e.link.Conn.Database, Table: table}.On(e.link.Conn).ShowCreate(ctx)
		if err != nil {
			return nil, err
		}
		create := schema.PlainDefinition(shown.String())
		for _, k := range s.leftOut(omit) {
			if k.Child == table {
				create = strings.Replace(create, ",\n  "+k.Definition, "", 1)
			}
		}
		steps = append(steps, Step{Name: "table " + table, Do: []string{create}, Undo: "DROP TABLE IF EXISTS " + quote(table)})
		for _, item := range shown.Items {
			if t := s.Table(table); t != nil && t.Switched && item.Has("auto_increment") { // which spares the source the copy of migrate finish
				steps = append(steps, Step{Name: "key of " + table, Do: []string{"ALTER TABLE " + quote(table) + " MODIFY " + shown.Retype(item, "", true)}, Varies: true})
			}
		}
	}
	made := map[string]bool{}
	for _, p := range s.Programs {
		if p.Kind != schema.Trigger || s.Table(p.Table) == nil {
			continue
		}
		_, routines := s.Reach(db.MySQL, p)
		for _, r := range routines {
			if !made[r.Name] {
				if steps, err = e.addRoutine(ctx, steps, r.Name); err != nil {
					return nil, err
				}
			}
			made[r.Name] = true
		}
		if steps, err = e.addTrigger(ctx, steps, p); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

// inMode returns the statements that create a program as it was once created.
func inMode(mode, create string) []string {
	return []string{"SET sql_mode = " + db.MySQLString(mode), create, "SET sql_mode = '" + admin.SQLMode + "'"}
}

func (e *mysql) addTrigger(ctx context.Context, steps []Step, p schema.Program) ([]Step, error) {
	row, err := db.LastRow(ctx, e.link.Conn, "SHOW CREATE TRIGGER "+quote(p.Name)) // the catalogue has lost the escapes
	if err != nil {
		return nil, err
	}
	text, tokens := row[2], sqlparse.Tokens(db.MySQL, row[2])
	at := tokens.Index("each") + 1
	if !tokens.At(at).Is("row") {
		return nil, fmt.Errorf("the trigger %s cannot be read", p.Name)
	}
	if tokens.At(at+1).Is("follows") || tokens.At(at+1).Is("precedes") { // they are made in their order
		at += 2
	}
	body := strings.Trim(text[tokens[at].End:], " \t\r\n;")
	if !strings.HasPrefix(body, silenceStart) {
		body = silenceStart + body + "\n; END IF"
	}
	create := fmt.Sprintf("CREATE TRIGGER %s %s %s ON %s FOR EACH ROW %s", quote(p.Name), p.Timing, p.On, quote(p.Table), body)
	return append(steps, Step{Name: "trigger " + p.Name, Do: inMode(row[1], create)}), nil
}

func (e *mysql) addRoutine(ctx context.Context, steps []Step, name string) ([]Step, error) {
	where := "FROM information_schema.routines WHERE routine_schema = DATABASE() AND routine_name = " + db.MySQLString(name)
	kinds, err := db.Values[string](ctx, e.link.Conn, "SELECT routine_type "+where+" ORDER BY 1")
	if err != nil {
		return nil, err
	}
	for _, kind := range kinds {
		row, err := db.LastRow(ctx, e.link.Conn, "SHOW CREATE "+kind+" "+quote(name))
		if err != nil {
			return nil, err
		}
		tokens := sqlparse.Tokens(db.MySQL, row[2])
		at := tokens.Index(strings.ToLower(kind))
		if at < 0 {
			return nil, fmt.Errorf("a trigger calls %s, whose text this account may not read: grant it SHOW_ROUTINE, or SELECT on all databases", name)
		}
		steps = append(steps, Step{
			Name: "routine " + name, Do: inMode(row[1], "CREATE "+row[2][tokens[at].Start:]),
			Undo: "DROP " + kind + " IF EXISTS " + quote(name), Unless: "SELECT 1 " + where + " AND routine_type = '" + kind + "'",
		})
	}
	return steps, nil
}
