package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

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
		create, err := e.verbatim(ctx, shown.String(), func() (string, error) {
			exact, err := schema.Name{Schema: s.Name, Table: table}.On(e.link.Conn).ShowCreate(ctx)
			if err != nil {
				return "", err
			}
			return exact.String(), nil
		})
		if err != nil {
			return nil, err
		}
		create = schema.PlainDefinition(create)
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
	rights, err := schema.AccountRights(ctx, e.link.Conn)
	if err != nil {
		return nil, err
	}
	for _, p := range s.carried() {
		step, err := e.programStep(ctx, p, rights)
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	statistics, err := e.statisticsSteps(ctx, s)
	return slices.Concat(steps, s.grantSteps(rights), statistics), err
}

// verbatim reads a definition again as the server has it, unless it is plain ASCII. On the way to the connection's character set,
// an emoji in it becomes question marks.
func (e *mysql) verbatim(ctx context.Context, shown string, read func() (string, error)) (string, error) {
	if !strings.ContainsFunc(shown, func(r rune) bool { return r == '?' || r > unicode.MaxASCII }) {
		return shown, nil
	}
	if err := e.link.Conn.Exec(ctx, "SET character_set_results = binary"); err != nil {
		return "", err
	}
	text, err := read()
	return text, cmp.Or(e.link.Conn.Exec(ctx, "SET character_set_results = utf8mb4"), err)
}

// inMode returns the statements that create a program as it was once created.
func inMode(mode, create string) []string {
	return []string{"SET sql_mode = " + db.MySQLString(mode), create, "SET sql_mode = '" + admin.SQLMode + "'"}
}

// splitProgram returns what follows a program's definer: the part with its names, and the rest. A trigger is silent for the mover.
func splitProgram(p schema.Program, text string) (head, rest string, ok bool) {
	tokens := sqlparse.Tokens(db.MySQL, text)
	if p.Kind == schema.Routine {
		kind := tokens.Index(strings.ToLower(p.Form))
		if kind < 0 || kind+1 >= len(tokens) {
			return "", "", false
		}
		return text[tokens[kind].Start:tokens[kind+1].End], text[tokens[kind+1].End:], true
	}
	if !tokens.At(tokens.Index("each")+1).Is("row") || !tokens.At(tokens.Index("on")-2).Is(strings.ToLower(p.Timing)) { // it has several events, or a list of columns
		return "", "", false
	}
	// FOLLOWS and PRECEDES are left out, since triggers are made in their order.
	if rest = strings.Trim(sqlparse.TriggerBody(text), " \t\r\n;"); !strings.HasPrefix(rest, silenceStart) {
		rest = silenceStart + rest + "\n; END IF"
	}
	return fmt.Sprintf("TRIGGER %s %s %s ON %s FOR EACH ROW ", quote(p.Name), p.Timing, p.On, quote(p.Table)), rest, true
}

// programStep makes a trigger or routine in its own character set, and with its own definer where the target allows that.
func (e *mysql) programStep(ctx context.Context, p schema.Program, rights []schema.AccountRight) (Step, error) {
	shown, err := e.show(ctx, p)
	if err != nil {
		return Step{}, err
	}
	exact, err := e.verbatim(ctx, shown.text, func() (string, error) {
		again, err := e.show(ctx, p)
		return again.text, err
	})
	if err != nil {
		return Step{}, err
	}
	head, rest, ok := splitProgram(p, shown.text)
	if !ok && p.Body != "" { // the plan names one that the account may not read
		return Step{}, fmt.Errorf("the %s %s is of a form that a move cannot make again. Write it with one event and no list of columns, and outside any package", p.Kind, p.Name)
	}
	step := Step{Name: p.Kind + " " + p.Name, Do: inMode(shown.mode, "CREATE "+head+rest)}
	if p.Kind == schema.Routine {
		step.Undo = "DROP " + p.Form + " IF EXISTS " + quote(p.Name)
		step.Unless = "SELECT 1 FROM information_schema.routines WHERE routine_schema = DATABASE() AND routine_name = " + db.MySQLString(p.Name) + " AND routine_type = '" + p.Form + "'"
	}
	_, rest, _ = splitProgram(p, exact)
	step.Fit = func(ctx context.Context, target Engine) (Step, error) {
		to, fitted, start := target.(*mysql), step, "CREATE "
		has, err := to.rightsBefore(ctx)
		if err != nil {
			return step, err
		}
		if to.canKeepDefiner(p, rights, has) {
			start += "DEFINER = " + db.MySQLAccount(p.Definer) + " "
		}
		err = to.link.Conn.QueryRowContext(ctx, "SELECT CAST(CONVERT("+db.MySQLString(start+head)+" USING "+quote(shown.charset)+") AS BINARY)").Scan(&start)
		session := "SET character_set_client = " + quote(shown.charset) + ", collation_connection = " + quote(shown.collation)
		fitted.Do = slices.Concat([]string{session}, inMode(shown.mode, start+rest), []string{"SET NAMES utf8mb4"})
		return fitted, err
	}
	return step, nil
}

// statisticsSteps give the optimizer its statistics, with the histograms that the source has.
func (e *mysql) statisticsSteps(ctx context.Context, s *Schema) (steps []Step, err error) {
	query := `SELECT table_name, column_name, histogram->>'$."number-of-buckets-specified"', histogram->>'$."auto-update"' FROM information_schema.column_statistics WHERE schema_name = DATABASE()`
	if e.link.Conn.MariaDB {
		query = "SELECT table_name FROM mysql.table_stats WHERE db_name = DATABASE()"
	}
	histograms, err := db.Texts(ctx, e.link.Conn, query)
	if err != nil && !db.IsDenied(err) {
		return nil, err
	}
	for _, table := range s.Made() {
		analyze := "ANALYZE TABLE " + quote(table)
		step := Step{Name: "statistics of " + table, Do: []string{analyze}, Late: true, Varies: true}
		for _, row := range histograms {
			switch {
			case row[0] != table:
			case e.link.Conn.MariaDB:
				step.Do = []string{analyze + " PERSISTENT FOR ALL"}
			default:
				step.Do = append(step.Do, analyze+" UPDATE HISTOGRAM ON "+quote(row[1])+" WITH "+row[2]+" BUCKETS"+map[string]string{"true": " /*!80400 AUTO UPDATE */"}[row[3]])
			}
		}
		steps = append(steps, step)
	}
	return steps, nil
}
