package catalog

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/sqltype"
)

// aheadMargin allows for the IDs of other nodes, whose clocks differ a little and which run ahead in a burst.
const aheadMargin = 10 * time.Second

// ErrUnfit says that a table cannot take snowflakes as it is.
var ErrUnfit = errors.New("gormflake: the table cannot take snowflake IDs")

var errNoTable = errors.New("it does not exist")

// A holder is a column that gets snowflakes: a filled one, or a foreign key to a filled one.
type holder struct {
	field  *schema.Field
	parent *schema.Field // nil if the column is filled
}

func (c *Cache) holders(plan *model.Plan) []holder {
	var holders []holder
	for _, f := range plan.Schema.Fields {
		if plan.FillsSnowflake(f) {
			holders = append(holders, holder{field: f})
		} else if parent := c.Plans.ParentKey(plan.Schema, f); parent != nil {
			if parentPlan, err := c.Plans.Of(parent.Schema); err == nil && parentPlan.FillsSnowflake(parent) {
				holders = append(holders, holder{f, parent})
			}
		}
	}
	return holders
}

// Check reports every column of the table that is too small for the snowflakes that the plan puts in
// it, and keys that lie ahead of the generator.
func (c *Cache) Check(ctx context.Context, t Table, plan *model.Plan) error {
	holders := c.holders(plan)
	if !t.Dialect.Known() {
		return nil
	}
	columns, err := c.Columns(ctx, t)
	if len(holders) == 0 {
		return nil // the columns were read for CheckWrites
	}
	if err == nil && len(columns) == 0 {
		err = errNoTable
	}
	if err != nil {
		return fmt.Errorf("gormflake: checking the table %s: %w", t.Name, err)
	}

	highest := c.Source.Highest()
	var problems []error
	for _, h := range holders {
		if column := columns.Named(h.field.DBName); column.Type != "" && column.Capacity < highest.Int64() {
			problems = append(problems, fmt.Errorf("%w: %s.%s is %s, which is too small for them; %s", ErrUnfit, t.Name, h.field.DBName, column.Type, h.remedy(t, highest)))
		}
	}
	// Only the first column of the primary key is sure to have an index, and text does not sort as numbers.
	key := plan.SnowflakeKey()
	if problems == nil && key != nil && key.Field == plan.Schema.PrimaryFields[0] && !key.IsText() && columns.Named(key.DBName).Readable {
		return c.checkAhead(ctx, t, key.DBName)
	}
	return errors.Join(problems...)
}

// Widening says how to widen a column that the models put snowflakes in. It is "" for any other.
func (c *Cache) Widening(t Table, plan *model.Plan, column string) string {
	for _, h := range c.holders(plan) {
		if strings.EqualFold(h.field.DBName, column) {
			return h.remedy(t, c.Source.Highest())
		}
	}
	return ""
}

// Highest returns the highest value of a column as text, or "" if the table is empty.
func (t Table) Highest(ctx context.Context, column string) (string, error) {
	highest := "MAX(" + t.Dialect.Quote(column) + ")"
	if t.Dialect == db.Postgres {
		highest += "::text" // a prepared statement fails if its result changes type, as after a widening
	}
	row, err := db.LastRow(ctx, t.Conn, "SELECT "+highest+" AS highest FROM "+t.Quoted)
	if err != nil || row == nil {
		return "", err
	}
	return row[0], nil
}

var bigNumber = regexp.MustCompile(`^\d{19,}$`)

func (c *Cache) checkAhead(ctx context.Context, t Table, column string) error {
	text, err := t.Highest(ctx, column)
	if err != nil {
		return fmt.Errorf("gormflake: checking the table %s: %w", t.Name, err)
	}
	layout := c.Source.Layout()
	stored, err := sqltype.Parse(text)
	if err != nil && !bigNumber.MatchString(text) {
		return nil // no rows, or keys that are not numbers
	}
	if _, last := layout.Range(layout.Epoch, c.Source.Now().Add(aheadMargin)); err == nil && (stored <= last || c.Source.Granted(ctx, stored)) {
		return nil
	}
	return fmt.Errorf("%w: %s.%s already holds %s, which lies ahead of the generator (%v), so new IDs would sort below stored ones and one day meet them. "+
		"If another generator made them, pass its epoch and layout to gormflake.WithLayout. `gormflake migrate plan --dsn DSN --table %s` lists such keys on MySQL",
		ErrUnfit, t.Name, column, text, layout, shell.Word(t.Name))
}

func (h holder) remedy(t Table, highest sqltype.ID) string {
	wanted := "BIGINT"
	if (&model.Field{Field: h.field}).IsText() {
		wanted = fmt.Sprintf("VARCHAR(%d)", len(highest.String()))
	}
	switch {
	case t.Dialect == db.Postgres:
		return fmt.Sprintf("run: ALTER TABLE %s ALTER COLUMN %s TYPE %s", t.Quoted, t.Dialect.Quote(h.field.DBName), wanted)
	case t.Dialect != db.MySQL:
		return "make it a " + wanted
	case h.parent != nil:
		table := h.parent.Schema.Table
		return fmt.Sprintf("run: gormflake migrate widen --dsn DSN --table %s --reference %s",
			shell.Word(table), shell.Word(columnWord(t.Name, h.field.DBName)+"="+columnWord(table, h.parent.DBName)))
	}
	return fmt.Sprintf("make it a %s, which for an AUTO_INCREMENT key is: gormflake migrate widen --dsn DSN --table %s", wanted, shell.Word(t.Name))
}

var plainName = regexp.MustCompile(`^\w+$`)

// columnWord writes a column as the command's flags take it.
func columnWord(table, column string) string {
	if plainName.MatchString(table + column) {
		return table + "." + column
	}
	return db.MySQL.Quote(table) + "." + db.MySQL.Quote(column)
}
