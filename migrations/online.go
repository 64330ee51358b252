package migrations

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/migrations/internal/schema"
	"github.com/gormflake/gormflake/migrations/internal/sqltext"
)

const (
	onlineTool = "pt-online-schema-change"
	// scratchTable is the tool's copy. Once it has swapped the two, it names the original _TABLE_old.
	scratchTable = "gormflake_copy"
)

func isScratch(table string) bool { return strings.HasPrefix(table, "gormflake_") }

func isCopyTrigger(t schema.Trigger) bool {
	return strings.HasPrefix(t.Name, "pt_osc_") && strings.Contains(t.Body, "`"+scratchTable+"`")
}

// A savedTrigger is what it takes to create a trigger again.
type savedTrigger struct {
	Name    string `json:"name"`
	SQLMode string `json:"sql_mode"`
	SQL     string `json:"sql"`
}

// The tool splits its arguments at commas and parses SHOW CREATE TABLE by lines.
var (
	toolName   = regexp.MustCompile(`^[\w$]+$`)
	toolColumn = regexp.MustCompile(`^[\w$ ]+$`)
)

func (p planner) canCopyOnline(c *change) bool {
	if p.online == nil || p.Step != Widen {
		return false
	}
	t := c.table
	if _, err := exec.LookPath(onlineTool); err != nil {
		p.block("%s is not installed: Debian has it in percona-toolkit", onlineTool)
	}
	switch {
	case !slices.ContainsFunc(t.Indexes, func(index *schema.Index) bool { return index.Name == "PRIMARY" }):
		p.Warnings = append(p.Warnings, p.tableName(t.Name)+" has no primary key, so it is copied with writes blocked")
	case !toolName.MatchString(t.Schema+t.Table) || slices.ContainsFunc(t.Columns, func(c *schema.Column) bool { return !toolColumn.MatchString(c.Name) }):
		p.Warnings = append(p.Warnings, p.tableName(t.Name)+" has names that "+onlineTool+" cannot take, so it is copied with writes blocked")
	default:
		p.needTriggers(t)
		p.need(schema.Name{Schema: t.Schema}, "CREATE", "DROP", "ALTER", "INSERT", "UPDATE", "DELETE", "LOCK TABLES")
		return true
	}
	return false
}

// copyOnline runs the tool on a table that has no foreign keys left.
func (s *session) copyOnline(ctx context.Context, t *schema.Table, alter string, counter uint64) error {
	n := note{Copied: &t.Name}
	for _, trigger := range t.Triggers {
		if isCopyTrigger(trigger) {
			continue
		}
		row, err := schema.Row(ctx, s.conn, "SHOW CREATE TRIGGER "+triggerName(t, trigger.Name))
		if err != nil {
			return err
		}
		n.Triggers = append(n.Triggers, savedTrigger{trigger.Name, row[1], row[2]})
	}
	if err := s.write(ctx, n); err != nil {
		return err
	}
	if counter > 0 {
		alter += fmt.Sprint(", AUTO_INCREMENT = ", counter)
	}

	flags := []string{"--execute"}
	if len(n.Triggers) > 0 {
		flags = append(flags, "--preserve-triggers")
	}
	err := s.runTool(ctx, t.Name, alter, flags...)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return errors.Join(err, s.cleanUp(ctx, n))
}

func (s *session) runTool(ctx context.Context, table schema.Name, alter string, flags ...string) error {
	tries := fmt.Sprintf(":%d:1", max(s.lockPatience/(2*time.Second), 1))
	args := []string{
		"--alter", alter, "--new-table-name", scratchTable, "--charset", "utf8mb4",
		// It would otherwise call its maker's server, and connect to every replica.
		"--no-version-check", "--recursion-method", "none",
		"--set-vars", "lock_wait_timeout=1,sql_mode='" + strings.ReplaceAll(sqlMode, ",", `\,`) + "'",
		"--tries", "create_triggers" + tries + ",drop_triggers" + tries + ",swap_tables" + tries,
	}
	target := "D=" + table.Schema + ",t=" + table.Table
	for _, part := range [][2]string{{"h", s.online.Host}, {"P", s.online.Port}, {"S", s.online.Socket}, {"u", s.online.User}} {
		if part[1] != "" {
			target += "," + part[0] + "=" + strings.ReplaceAll(part[1], ",", `\,`)
		}
	}
	cmd := exec.CommandContext(ctx, onlineTool, slices.Concat(args, flags, []string{target})...)
	cmd.Env = append(os.Environ(), "MYSQL_PWD="+s.online.Password)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	err := runTied(cmd)
	if err == nil {
		return nil
	}
	text := output.String()
	if password := s.online.Password; password != "" {
		text = strings.ReplaceAll(text, password, "***")
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("%s: %w\n%s", onlineTool, err, strings.TrimSpace(text[max(0, len(text)-2000):])))
}

// tryTool has the tool rehearse on the journal, so that one that cannot connect fails while every foreign
// key is still there.
func tryTool(ctx context.Context, s *session) error {
	if err := s.exec(ctx, "DROP TABLE IF EXISTS "+schema.Name{Schema: s.database, Table: scratchTable}.SQL()); err != nil {
		return err
	}
	return s.runTool(ctx, s.journal(), "ENGINE=InnoDB", "--dry-run")
}

// planCleanUp removes what a killed copy left behind.
func (p planner) planCleanUp() {
	for _, n := range p.notes {
		if n.Copied != nil {
			p.add(Action{Description: "clean up the interrupted copy of " + p.tableName(*n.Copied), SQL: []string{},
				run: func(ctx context.Context, s *session) error { return s.cleanUp(ctx, n) }})
		}
	}
}

// cleanUp drops the tool's triggers and tables, and puts back any trigger of the table's own that it lacks.
func (s *session) cleanUp(ctx context.Context, n note) error {
	catalog, err := schema.Read(ctx, s.conn)
	if err != nil {
		return err
	}
	tables, err := catalog.Tables(ctx, n.Copied.Schema)
	if err != nil {
		return err
	}
	var sql []string
	var live *schema.Table
	old := regexp.MustCompile(`^_+` + regexp.QuoteMeta(n.Copied.Table) + `_old$`)
	for _, t := range tables {
		copyTriggers := slices.DeleteFunc(slices.Clone(t.Triggers), func(trigger schema.Trigger) bool { return !isCopyTrigger(trigger) })
		if t.Name == *n.Copied {
			live = t
			for _, trigger := range copyTriggers {
				sql = append(sql, dropTrigger(t, trigger.Name))
			}
		} else if old.MatchString(t.Table) && len(copyTriggers) > 0 { // they prove that it is the swapped-out original
			sql = append(sql, "DROP TABLE "+t.SQL())
		}
	}
	sql = append(sql, "DROP TABLE IF EXISTS "+schema.Name{Schema: n.Copied.Schema, Table: scratchTable}.SQL())
	for _, trigger := range n.Triggers {
		if live != nil && !live.HasTrigger(trigger.Name) {
			sql = append(sql, "USE "+sqltext.Quote(live.Schema), "SET sql_mode = "+sqltext.String(trigger.SQLMode), trigger.SQL,
				"SET sql_mode = '"+sqlMode+"'", "USE "+sqltext.Quote(s.database))
		}
	}
	if err := s.execAll(ctx, sql); err != nil {
		return err
	}
	return s.erase(ctx, n)
}
