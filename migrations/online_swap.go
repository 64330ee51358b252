package migrations

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
)

// swapIn puts the tool's copy in a table's place, if it has the same rows and the table still has this shape.
func (s *session) swapIn(ctx context.Context, t *schema.Table, shape string) error {
	named := func(table string) schema.Name { return schema.Name{Schema: t.Schema, Table: table} }
	if err := s.compareRows(ctx, t, named(scratchTable)); err != nil {
		return err
	}
	if err := s.exec(ctx, "ANALYZE TABLE "+named(scratchTable).SQL()); err != nil {
		return err
	}
	err := s.patiently(ctx, func(ctx context.Context) error {
		if now, err := s.shapeOf(ctx, t.Name); err != nil {
			return err
		} else if now != shape {
			return errors.New("the table was altered during its copy, so it is left as it is")
		}
		return s.conn.Exec(ctx, fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s", t.SQL(), named(originalTable).SQL(), named(scratchTable).SQL()))
	})
	if err != nil {
		return err
	}
	// The RENAME may have waited for somebody else's ALTER.
	ctx = context.WithoutCancel(ctx)
	if now, err := s.shapeOf(ctx, named(originalTable)); err != nil || now != shape {
		return errors.Join(fmt.Errorf("the table may have been altered just as it was replaced, so the original is kept as %s: compare the two", keptTable),
			err, s.exec(ctx, "RENAME TABLE "+named(originalTable).SQL()+" TO "+named(keptTable).SQL()))
	}
	return nil
}

var nameAndCounter = regexp.MustCompile(`^.*\n| AUTO_INCREMENT=\d+`)

// shapeOf returns a table's definition and its own triggers. It fails if a foreign key refers to the table,
// since that key would follow the original. InnoDB's dictionary has those of databases that are hidden, too.
func (s *session) shapeOf(ctx context.Context, table schema.Name) (string, error) {
	dictionary := "innodb_foreign"
	if s.server.mariaDB {
		dictionary = "innodb_sys_foreign"
	}
	child, err := db.LastRow(ctx, s.conn, "SELECT for_name FROM information_schema."+dictionary+" WHERE CAST(ref_name AS BINARY) = ?", table.Schema+"/"+table.Table)
	if err != nil {
		return "", err
	} else if child != nil {
		return "", fmt.Errorf("a foreign key of %s refers to the table, and it is new or this account cannot see it", child[0])
	}
	shown, err := table.On(s.conn).ShowCreate(ctx)
	if err != nil {
		return "", err
	}
	shape := nameAndCounter.ReplaceAllString(shown.String(), "")
	triggers, err := table.On(s.conn).Triggers(ctx)
	for _, trigger := range triggers {
		if !isCopyTrigger(trigger) {
			shape += "\n" + trigger.Name
		}
	}
	return shape, err
}

// compareRows compares the row counts and checksums of a table and its copy. One statement reads one snapshot,
// and the tool's triggers write both in one transaction, so writers do not disturb it. The session is in UTC,
// where no two TIMESTAMPs read the same.
func (s *session) compareRows(ctx context.Context, t *schema.Table, scratch schema.Name) error {
	checksum := rowcopy.Checksum(db.MySQL, rowcopy.NewColumns(db.MySQL, t.Columns))
	summary := "(SELECT CONCAT(COUNT(*), ' rows with checksum ', IFNULL(" + checksum + ", 0)) FROM "
	var want, got string
	err := s.patiently(ctx, func(ctx context.Context) error {
		return s.conn.QueryRowContext(ctx, "SELECT "+summary+t.SQL()+"), "+summary+scratch.SQL()+")").Scan(&want, &got)
	})
	if err == nil && got != want {
		return fmt.Errorf("the table has %s, and the copy by %s has %s, so the table is left as it was: widen it without --online", want, onlineTool, got)
	}
	return err
}
