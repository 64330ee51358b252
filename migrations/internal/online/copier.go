package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
)

// Config is what a run needs.
type Config struct {
	// Conn has taken the migration's locks. Its pool has a further connection to spare.
	Conn *admin.Conn
	// Catalog has the members' databases.
	Catalog *schema.Catalog
	// Patience is how long a step keeps trying for a lock.
	Patience time.Duration
	Pace     admin.Limits

	// Save puts the group in the journal, or takes it out if it is nil.
	Save func(context.Context, *Group) error
	// Report is told what the run is doing.
	Report func(Progress)
	// CauseOfWait describes the obstacle behind a failure to get a lock.
	CauseOfWait func(context.Context, error) string
}

// Progress says what a run is doing. The numbers are set while it copies or compares rows.
type Progress struct {
	Doing   string
	Waiting bool
	admin.Headway
}

type copier struct {
	Config
	group  *Group
	tables map[*Member]*table
	log    rowcopy.Log
	doing  string
}

// A table is a member, with the way to its rows.
type table struct {
	rowcopy.Table
	member       *Member
	live, shadow schema.Name
	// number is the log's for it. The next one is for its rows that have been inserted, deleted or renumbered.
	number int
	// children are the keys by which a change of it changes other rows.
	children []ForeignKey
}

// copyMode is the sql_mode of the copy and of the capture triggers. In a strict one, MySQL takes a TIMESTAMP through local time, and both
// servers refuse some values that a lax session has stored.
const copyMode = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

// Run carries a copy out, from the stage that it has come to.
func Run(ctx context.Context, config Config, g *Group) error {
	if g.Stage == Undoing {
		return Undo(ctx, config, g)
	}
	if _, err := config.Pace.LaggingReplica(ctx, db.MySQL); err != nil { // a wrong address stops it before any change
		return err
	}
	return withCopier(ctx, config, g, func(c *copier) error {
		err := c.run(ctx)
		tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		switch {
		case err != nil && g.Stage == Building: // no table has been touched
			return errors.Join(err, c.undo(tidying))
		case errors.Is(err, ErrChanged):
			return c.stopForChange(tidying, err)
		}
		return err
	})
}

func (c *copier) run(ctx context.Context) error {
	stages := []Stage{Building, Capturing, Copying, Syncing, Swapping, Tidying}
	work := []func(context.Context) error{c.build, c.capture, c.copy, c.sync, c.swap, c.tidy}
	first := slices.Index(stages, c.group.Stage)
	if first < 0 {
		return fmt.Errorf("the journal has a copy at the unknown stage %q", c.group.Stage)
	}
	for i := first; i < len(stages); i++ {
		if stages[i] != Tidying && stages[i] != Swapping {
			if err := c.try(ctx, func(ctx context.Context, _ time.Duration) error { return c.checkAll(ctx) }); err != nil {
				return err
			}
		}
		c.group.Stage = stages[i]
		if err := c.Save(ctx, c.group); err != nil {
			return err
		}
		if err := work[i](ctx); err != nil {
			return err
		}
	}
	failures := []error{c.Save(ctx, nil)}
	for _, m := range c.group.Members {
		if m.Kept {
			failures = append(failures, fmt.Errorf("the copy is complete, but somebody altered or emptied %s just before its swap, and the new table lacks that change. "+
				"The old one is kept as %s: take what you need from it, drop it, and make the change again", m.Table.SQL(), keptOf(m).SQL()))
		}
	}
	return errors.Join(failures...)
}

// checkAll is checkUnchanged for every member. Until the shadows are built, the tables may have any files.
func (c *copier) checkAll(ctx context.Context) error {
	if c.group.Stage == Building {
		storage, err := c.readStorage(ctx)
		if err != nil {
			return err
		}
		for _, m := range c.group.Members {
			m.Storage = storage(m.Table)
		}
	}
	return c.checkUnchanged(ctx, c.group.Members)
}

// stopForChange keeps a shadow that is out of date from refusing the application's writes, as long as no table depends on one.
func (c *copier) stopForChange(ctx context.Context, change error) error {
	switch swapped, err := c.isPastReturn(ctx); {
	case err != nil:
		return errors.Join(change, err)
	case swapped:
		return fmt.Errorf("%w. Other tables have been swapped already, so take that change back. Rows that were removed have to be deleted from the table's shadow too", change)
	case c.group.TakesChecks():
		return errors.Join(fmt.Errorf("%w, so no table has been swapped. Run gormflake migrate abort, and then the step again", change), c.giveUp(ctx))
	}
	return errors.Join(fmt.Errorf("%w, so the copy has been taken back", change), c.undo(ctx))
}

func withCopier(ctx context.Context, config Config, g *Group, work func(*copier) error) error {
	c := &copier{Config: config, group: g, tables: map[*Member]*table{}, log: rowcopy.Log{Dialect: db.MySQL, Name: logTable}}
	for i, m := range g.Members {
		t := &table{member: m, live: m.Table, shadow: shadowOf(m.Table), number: 2 * i, Table: rowcopy.Table{Dialect: db.MySQL}}
		if described := config.Catalog.Table(m.Table); described != nil { // checkUnchanged reports one that is missing
			t.Columns = rowcopy.NewColumns(db.MySQL, described.Columns)
		}
		t.Key, c.tables[m] = t.Named(m.Columns...), t
		c.log.Add(&t.Table)
		c.log.Add(&t.Table)
	}
	for _, m := range g.Members {
		for _, k := range m.Keys {
			if parent := c.table(k.Parent); k.acts() {
				parent.children = append(parent.children, k)
			}
		}
	}
	// At this level INSERT ... SELECT locks none of the rows that it reads.
	err := c.Conn.Exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "SET sql_mode = '"+copyMode+"'")
	if err == nil {
		err = work(c)
	}
	ctx = context.WithoutCancel(ctx)
	return cmp.Or(err, c.Conn.Exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"), c.Conn.Pin(ctx))
}

func (c *copier) table(name schema.Name) *table {
	return c.tables[c.group.Members[slices.IndexFunc(c.group.Members, func(m *Member) bool { return m.Table == name })]]
}

// each calls do for the members in their order, and says which one has failed.
func (c *copier) each(ctx context.Context, doing string, do func(context.Context, *table) error) error {
	for _, m := range c.group.Members {
		c.begin(doing + " " + m.Table.Table)
		if err := do(ctx, c.tables[m]); errors.Is(err, ErrChanged) {
			return err
		} else if err != nil {
			return fmt.Errorf("%s: %w", c.doing, err)
		}
	}
	return nil
}

func (c *copier) begin(doing string) {
	c.doing = doing
	c.Report(Progress{Doing: doing})
}

func (c *copier) patience() admin.Patience {
	return admin.Patience{Limit: c.Patience, Report: func(obstacle string, failures int) {
		if failures%4 == 0 { // a busy table refuses the first few as a matter of course
			c.Report(Progress{Doing: "waiting for " + obstacle + ": " + c.doing, Waiting: true})
		}
	}}
}

// try runs an attempt again while it cannot get its locks. Each is told how long it may make writers wait.
func (c *copier) try(ctx context.Context, attempt func(ctx context.Context, wait time.Duration) error) error {
	return c.patience().Try(ctx, func(wait time.Duration) (string, error) {
		err := c.Conn.Cancellable(ctx, func(ctx context.Context) error { return attempt(ctx, wait) })
		return c.obstacle(ctx, err), err
	})
}

// obstacle returns "" unless an attempt has failed for want of a lock.
func (c *copier) obstacle(ctx context.Context, err error) string {
	if !errors.Is(admin.AsLocked(err), admin.ErrLocked) {
		return ""
	}
	return cmp.Or(c.CauseOfWait(ctx, err), "another session's lock")
}

// exec runs statements that hold up no writer.
func (c *copier) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := c.try(ctx, func(ctx context.Context, _ time.Duration) error { return c.Conn.Exec(ctx, statement) }); err != nil {
			return err
		}
	}
	return nil
}

// ddl runs a statement that writers have to wait behind.
func (c *copier) ddl(ctx context.Context, statement string) error {
	return c.try(ctx, func(ctx context.Context, wait time.Duration) error { return c.briefly(ctx, wait, statement) })
}

// briefly is one attempt at that.
func (c *copier) briefly(ctx context.Context, wait time.Duration, statement string) error {
	return c.Conn.Briefly(ctx, wait, c.impatient(statement))
}

// impatient keeps DDL on MariaDB from waiting for InnoDB's lock on a related table, in a deadlock that nothing detects.
func (c *copier) impatient(statement string) string {
	if c.Conn.MariaDB {
		return "SET STATEMENT innodb_lock_wait_timeout = 0 FOR " + statement
	}
	return statement
}

// ask returns an answer that may have to wait for a lock.
func ask[T any](ctx context.Context, c *copier, question func(context.Context) (T, error)) (answer T, err error) {
	err = c.try(ctx, func(ctx context.Context, _ time.Duration) (err error) {
		answer, err = question(ctx)
		return err
	})
	return answer, err
}

func (c *copier) exists(ctx context.Context, table schema.Name) (bool, error) {
	_, err := c.Conn.ExecContext(ctx, "SELECT 1 FROM "+table.SQL()+" LIMIT 0")
	if db.IsMissingTable(err) {
		return false, nil
	}
	return err == nil, err
}

func (c *copier) isPastReturn(ctx context.Context) (bool, error) {
	return ask(ctx, c, func(ctx context.Context) (swapped bool, err error) {
		if c.group.Stage != Swapping {
			return c.group.Stage == Tidying, nil
		}
		return c.exists(ctx, retiredOf(c.group.units()[0][0].Table))
	})
}
