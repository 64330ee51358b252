package admin

import (
	"cmp"
	"context"

	"github.com/gormflake/gormflake/internal/db"
)

// Unhurried has the server wait a minute for the session while work runs, outside any transaction or with one of its own. It is for
// reading a very large row or a COPY, during whose use no heartbeat can be sent although the server may have sent all.
func (c *Conn) Unhurried(ctx context.Context, work func() error) error {
	if c.session == nil {
		return work()
	}
	lengthen := "SET wait_timeout = 60"
	if c.dialect == db.Postgres {
		lengthen = "SELECT set_config(name, '1min', false) FROM pg_settings WHERE name IN ('idle_session_timeout', 'idle_in_transaction_session_timeout')"
	}
	if err := c.Exec(ctx, lengthen); err != nil {
		return err
	}
	c.session.unhurried.Store(true)
	defer c.session.unhurried.Store(false)
	restore, _ := limitSilence(c.dialect)
	return cmp.Or(work(), c.Exec(ctx, restore))
}
