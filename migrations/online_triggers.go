package migrations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// The tool has one trigger each for inserts, updates and deletes.
const copyTriggerCount = 3

type copyTrigger struct{ name, event, body string }

// pausePlugin has the tool wait between creating its triggers and copying rows, until its input is closed. A lock
// that had to wait for a chunk of rows would stall the table's writers.
const pausePlugin = `package pt_online_schema_change_plugin;
sub new { return bless {}, shift }
sub after_create_triggers { readline(STDIN); return }
1;
`

// fillCopy runs the tool, and takes the database's name out of its triggers as soon as they are there. A dump made
// during the copy and restored under another name would otherwise write into this database's copy.
func (s *session) fillCopy(ctx context.Context, t *schema.Table, alter string) error {
	dir, err := os.MkdirTemp("", "gormflake")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	plugin := filepath.Join(dir, "pause.pl")
	if err := os.WriteFile(plugin, []byte(pausePlugin), 0o600); err != nil {
		return err
	}
	input, resume, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()

	toolCtx, stopTool := context.WithCancel(ctx)
	defer stopTool()
	var toolErr error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		toolErr = s.runTool(toolCtx, t.Name, alter, input, "--execute", "--no-swap-tables", "--no-drop-new-table", "--no-drop-triggers", "--plugin", plugin)
	}()
	triggers, err := s.awaitCopyTriggers(ctx, t.Name, ended)
	if triggers != nil {
		err = s.rewriteCopyTriggers(ctx, t, triggers)
	}
	if err != nil {
		stopTool()
	}
	closeErr := resume.Close()
	<-ended
	return cmp.Or(err, toolErr, closeErr)
}

// awaitCopyTriggers returns nil if the tool has ended without leaving all its triggers.
func (s *session) awaitCopyTriggers(ctx context.Context, table schema.Name, ended <-chan struct{}) ([]copyTrigger, error) {
	for running := true; running; {
		select {
		case <-ended:
			running = false
		case <-time.After(50 * time.Millisecond):
		}
		var triggers []copyTrigger
		err := s.patiently(ctx, func(ctx context.Context) error {
			triggers = nil
			all, err := table.On(s.conn).Triggers(ctx)
			for _, trigger := range all {
				if isCopyTrigger(trigger) {
					triggers = append(triggers, copyTrigger{trigger.Name, trigger.On, trigger.Body})
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if len(triggers) == copyTriggerCount {
			return triggers, nil
		}
	}
	return nil, nil
}

// rewriteCopyTriggers holds the table, so that no write falls between a trigger and its replacement. If it is
// interrupted, the copy is thrown away.
func (s *session) rewriteCopyTriggers(ctx context.Context, t *schema.Table, triggers []copyTrigger) error {
	sql := []string{"USE " + db.MySQL.Quote(t.Schema)}
	for _, trigger := range triggers {
		// The names of a table that is copied online have no dots or backticks, so this replaces nothing else.
		body := strings.ReplaceAll(trigger.body, db.MySQL.Quote(t.Schema)+"."+db.MySQL.Quote(scratchTable), db.MySQL.Quote(scratchTable))
		sql = append(sql, dropTrigger(t, trigger.name),
			fmt.Sprintf("CREATE TRIGGER %s AFTER %s ON %s FOR EACH ROW %s", db.MySQL.Quote(trigger.name), trigger.event, db.MySQL.Quote(t.Table), body))
	}
	tried := false
	err := s.holding(ctx, t.Name, nil, func(ctx context.Context) error {
		if tried {
			return errors.New("the triggers of the copy could not be replaced in one go, so it may have missed a write")
		}
		tried = true
		return s.conn.Exec(ctx, sql...)
	})
	return cmp.Or(err, s.conn.Exec(context.WithoutCancel(ctx), "USE "+db.MySQL.Quote(s.database)))
}
