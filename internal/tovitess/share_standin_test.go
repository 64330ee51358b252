package tovitess_test

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/gormflake/gormflake/internal/db"
)

// A standIn sends what vtgate sends for the table users with a consistent_lookup_unique on email, in the same order and transactions.
type standIn struct {
	home   *sql.DB
	shards [2]*sql.DB
	lookup string
}

func keyspaceID(id int64) []byte {
	return binary.BigEndian.AppendUint64(nil, bits.Reverse64(uint64(id)))
}

// A vtSession has a transaction that commits first, one in each shard, and one that commits last.
type vtSession struct {
	standIn
	pre, post *sql.Tx
	in        [2]*sql.Tx
}

var errDropped = errors.New("vtgate has dropped the row without a word")

func (v standIn) begin(ctx context.Context) (*vtSession, error) {
	s := &vtSession{standIn: v}
	var errs [4]error
	s.pre, errs[0] = v.home.BeginTx(ctx, nil)
	s.in[0], errs[1] = v.shards[0].BeginTx(ctx, nil)
	s.in[1], errs[2] = v.shards[1].BeginTx(ctx, nil)
	s.post, errs[3] = v.home.BeginTx(ctx, nil)
	return s, errors.Join(errs[:]...)
}

// end commits if err is nil. The first transaction may have been committed already.
func (s *vtSession) end(err error) error {
	for _, tx := range []*sql.Tx{s.pre, s.in[0], s.in[1], s.post} {
		if err != nil {
			_ = tx.Rollback()
		} else if err = tx.Commit(); errors.Is(err, sql.ErrTxDone) {
			err = nil
		}
	}
	return err
}

func (v standIn) run(ctx context.Context, work func(*vtSession) error) error {
	s, err := v.begin(ctx)
	if err != nil {
		return err
	}
	return s.end(work(s))
}

func (s *vtSession) create(ctx context.Context, verb string, id int64, email string) error {
	_, duplicate := s.pre.ExecContext(ctx, verb+" into "+s.lookup+"(email, keyspace_id) values(?, ?)", email, keyspaceID(id))
	if !db.IsDuplicate(duplicate) {
		return duplicate
	}
	stored, err := db.Values[[]byte](ctx, s.pre, "select keyspace_id from "+s.lookup+" where email = ? for update", email)
	if err == nil && len(stored) == 0 {
		_, err = s.pre.ExecContext(ctx, "insert into "+s.lookup+"(email, keyspace_id) values(?, ?)", email, keyspaceID(id))
	}
	if err != nil || len(stored) == 0 {
		return err
	}
	if rows, err := db.Texts(ctx, s.in[stored[0][0]>>7], "select email from users where email = ? lock in share mode", email); err != nil {
		return err
	} else if rows != nil {
		return duplicate
	}
	_, err = s.pre.ExecContext(ctx, "update "+s.lookup+" set keyspace_id = ? where email = ?", keyspaceID(id), email)
	return err
}

func (s *vtSession) insert(ctx context.Context, id int64, email string) error {
	err := s.create(ctx, "insert", id, email)
	if err == nil {
		_, err = s.in[id&1].ExecContext(ctx, "insert into users(id, email) values(?, ?)", id, email)
	}
	return err
}

func (s *vtSession) upsert(ctx context.Context, id int64, email string) error {
	if err := s.create(ctx, "insert ignore", id, email); err != nil {
		return err
	}
	if rows, err := db.Texts(ctx, s.pre, "select email from "+s.lookup+" where email = ? and keyspace_id = ?", email, keyspaceID(id)); err != nil {
		return err
	} else if rows == nil {
		return errDropped
	}
	_, err := s.in[id&1].ExecContext(ctx, "insert into users(id, email) values(?, ?) on duplicate key update plan_id = null", id, email)
	return err
}

func (s *vtSession) delete(ctx context.Context, id int64) error {
	emails, err := db.Values[string](ctx, s.in[id&1], "select email from users where id = ? for update", id)
	if err != nil || len(emails) == 0 {
		return err
	}
	if _, err := s.post.ExecContext(ctx, "delete from "+s.lookup+" where email = ? and keyspace_id = ?", emails[0], keyspaceID(id)); err != nil {
		return err
	}
	_, err = s.in[id&1].ExecContext(ctx, "delete from users where id = ?", id)
	return err
}
