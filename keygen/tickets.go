package keygen

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
)

const ticketTable = "gormflake_tickets"

// A TicketServer is one MySQL server of a ticket counter.
type TicketServer struct {
	DB *sql.DB
	// Offset is from 1 to the step. The server's IDs are Offset, Offset+step, and so on.
	Offset int64
}

// Tickets returns a Counter over several MySQL servers, as Flickr's ticket servers or a multi-master ring.
// It goes on while any one of them is up. Each server records its offset and the step in gormflake_tickets,
// and refuses others from then on.
func Tickets(ctx context.Context, name string, step int64, servers ...TicketServer) (*Counter, error) {
	if name == "" || len(name) > maxName {
		return nil, fmt.Errorf("keygen: tickets need a name of 1 to %d bytes", maxName)
	}
	stripes := make([]Stripe, len(servers))
	for i, server := range servers {
		if server.DB == nil {
			return nil, fmt.Errorf("keygen: server %d has no database", i)
		}
		stripes[i] = Stripe{Offset: server.Offset, Add: server.adder(name, step)}
	}
	return NewCounter(ctx, step, stripes...)
}

var errNoTicketRow = errors.New("the server has no row for this counter")

func (s TicketServer) adder(name string, step int64) func(context.Context, int64) (int64, int64, error) {
	mayCreate := true
	return func(ctx context.Context, count int64) (first, end int64, err error) {
		if count > 0 {
			count = max(count, firstBlock)
		}
		take := func(tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, "UPDATE "+ticketTable+" SET taken = taken + ? WHERE name = ? AND server_id = @@server_id", count, name); err != nil {
				return err
			}
			var offset, storedStep, version int64
			err := tx.QueryRowContext(ctx, "SELECT taken, id_offset, step, format FROM "+ticketTable+" WHERE name = ? AND server_id = @@server_id", name).Scan(&end, &offset, &storedStep, &version)
			switch {
			case errors.Is(err, sql.ErrNoRows):
				return s.missingRow(ctx, tx, name)
			case err == nil && (offset != s.Offset || storedStep != step):
				return fmt.Errorf("%w: the server has offset %d and step %d, not %d and %d", ErrMisconfigured, offset, storedStep, s.Offset, step)
			}
			return cmp.Or(err, checkFormat(ticketTable, version))
		}
		// Masters that replicate to each other share the table, so a row belongs to one server_id.
		err = db.Transact(ctx, s.DB, take)
		if count > 0 && mayCreate && (db.IsMissingTable(err) || errors.Is(err, errNoTicketRow)) {
			err = createAndRetry(ctx, s.DB, take, err, "CREATE TABLE IF NOT EXISTS "+ticketTable+" (name VARCHAR(128) NOT NULL, server_id BIGINT NOT NULL, id_offset BIGINT NOT NULL, "+
				"step BIGINT NOT NULL, taken BIGINT NOT NULL, format INT NOT NULL, PRIMARY KEY (name, server_id), UNIQUE (name, id_offset)) ENGINE=InnoDB",
				"INSERT INTO "+ticketTable+" VALUES (?, @@server_id, ?, ?, 0, ?)", name, s.Offset, step, format)
		}
		mayCreate = mayCreate && err != nil
		return end - count, end, poolError(s.DB, err)
	}
}

// missingRow says why the server has no row. After a failover the row is there under the old server's ID. It is not
// taken over unasked, since that server may still be counting, or may have counted further than its replica knows.
func (s TicketServer) missingRow(ctx context.Context, tx *sql.Tx, name string) error {
	var owner, self int64
	err := tx.QueryRowContext(ctx, "SELECT server_id, @@server_id FROM "+ticketTable+" WHERE name = ? AND id_offset = ?", name, s.Offset).Scan(&owner, &self)
	switch {
	case errors.Is(err, sql.ErrNoRows), err == nil && owner == self: // in the second case another process has just made it
		return errNoTicketRow
	case err != nil:
		return err
	}
	return fmt.Errorf("the offset %d of %q belongs to server_id %d, and this server is %d. If this server has replaced that one for good, run "+
		"UPDATE %s SET server_id = %[4]d, taken = taken + %[6]d WHERE server_id = %[3]d AND id_offset = %[1]d AND name = x'%[7]x'; "+
		"what it adds to taken must exceed the IDs of any blocks that the failover lost",
		s.Offset, name, owner, self, ticketTable, 100*maxBlock, name)
}
