package migrations

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/schema"
)

const (
	onlineTool = "pt-online-schema-change"
	// scratchTable is the tool's copy, and originalTable is the table once the copy has taken its place.
	scratchTable  = "gormflake_copy"
	originalTable = "gormflake_original"
	// keptTable is an original that must not be dropped.
	keptTable = "gormflake_kept"
)

func isScratch(table string) bool { return strings.HasPrefix(table, "gormflake_") }

func isCopyTrigger(t schema.Program) bool {
	return strings.HasPrefix(t.Name, "pt_osc_") && strings.Contains(t.Body, "`"+scratchTable+"`")
}

// copyOnline has the tool copy a table that has no foreign keys left. The tool can lose rows and values without
// a word, so it only makes the copy and keeps it up to date. The swap waits for proof that the two are equal.
func (s *session) copyOnline(ctx context.Context, t *schema.Table, alter string, counter uint64) error {
	n := note{Copied: &t.Name}
	var shape string
	err := s.patiently(ctx, func(ctx context.Context) (err error) {
		shape, err = s.shapeOf(ctx, t.Name)
		return err
	})
	if err == nil {
		err = s.write(ctx, n)
	}
	if err != nil {
		return err
	}
	if counter > 0 {
		alter += fmt.Sprint(", AUTO_INCREMENT = ", counter)
	}
	err = s.fillCopy(ctx, t, alter)
	if err == nil {
		err = s.swapIn(ctx, t, shape)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return errors.Join(err, s.cleanUp(ctx, n))
}

func (s *session) runTool(ctx context.Context, table schema.Name, alter string, input io.Reader, flags ...string) error {
	tries := fmt.Sprintf(":%d:1", max(s.config.lockPatience/(2*time.Second), 1))
	args := []string{
		"--alter", alter, "--new-table-name", scratchTable, "--charset", "utf8mb4",
		// It would otherwise call its maker's server, and connect to every replica.
		"--no-version-check", "--recursion-method", "none",
		"--set-vars", strings.Join(s.conn.Settings(), ","),
		"--tries", "create_triggers" + tries + ",drop_triggers" + tries + ",swap_tables" + tries,
	}
	// F names the only option file to read. A password in ~/.my.cnf would otherwise win over the one that is given.
	target := "F=" + os.DevNull + ",D=" + table.Schema + ",t=" + table.Table
	for _, part := range [][2]string{{"h", s.config.online.Host}, {"P", s.config.online.Port}, {"S", s.config.online.Socket}, {"u", s.config.online.User}} {
		if part[1] != "" {
			target += "," + part[0] + "=" + strings.ReplaceAll(part[1], ",", `\,`)
		}
	}
	cmd := exec.CommandContext(ctx, onlineTool, slices.Concat(args, flags, []string{target})...)
	cmd.Env = append(os.Environ(), "MYSQL_PWD="+s.config.online.Password)
	var output bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &output, &output
	err := runTied(cmd)
	if err == nil {
		return nil
	}
	text := output.String()
	if password := s.config.online.Password; password != "" {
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
	return s.runTool(ctx, journalOf(s.database), "ENGINE=InnoDB", nil, "--dry-run")
}

// planCleanUp removes what a killed copy left behind.
func (p planner) planCleanUp() {
	for _, n := range p.survey.notes {
		if n.Copied != nil {
			p.add(Action{Description: "clean up the interrupted copy of " + p.survey.tableName(*n.Copied), SQL: []string{},
				run: func(ctx context.Context, s *session) error { return s.cleanUp(ctx, n) }})
		}
	}
}

// cleanUp drops the tool's triggers, and whichever of the two tables is not in use.
func (s *session) cleanUp(ctx context.Context, n note) error {
	catalog, err := schema.ReadCatalog(ctx, s.conn, s.server.foldsNames)
	if err != nil {
		return err
	}
	if err := catalog.Load(ctx, s.conn, n.Copied.Schema); err != nil {
		return err
	}
	live := catalog.Table(*n.Copied)
	if live == nil {
		return fmt.Errorf("%s is gone, so its copy is kept: once you have seen to that, run %s", n.Copied.SQL(), eraseSQL(s.database, n))
	}
	var sql []string
	for _, trigger := range live.Triggers {
		if isCopyTrigger(trigger) {
			sql = append(sql, dropTrigger(live, trigger.Name))
		}
	}
	for _, table := range []string{originalTable, scratchTable} {
		sql = append(sql, "DROP TABLE IF EXISTS "+schema.Name{Schema: live.Schema, Table: table}.SQL())
	}
	if err := s.exec(ctx, sql...); err != nil {
		return err
	}
	return s.erase(ctx, n)
}
