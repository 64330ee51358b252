package gormflake_test

import (
	"context"
	"errors"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	mysqldriver "github.com/go-sql-driver/mysql"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

const insertNote = "INSERT INTO `notes` (`id`,`text`) VALUES (?,?)"

func openMock(t *testing.T, config gorm.Config) (*gorm.DB, sqlmock.Sqlmock) {
	t.Helper()
	pool, mock, err := sqlmock.New(sqlmock.QueryMatcherOption(sqlmock.QueryMatcherEqual))
	must.OK(t, err)
	t.Cleanup(func() {
		must.OK(t, mock.ExpectationsWereMet())
		_ = pool.Close()
	})
	config.Logger = logger.Discard
	db := must.Get(gorm.Open(mysql.New(mysql.Config{Conn: pool, SkipInitializeWithVersion: true}), &config))(t)
	must.OK(t, db.Use(gormflake.New(gormflake.WithNode(3))))
	return db, mock
}

func TestFixedNodeSendsOnlyTheInsert(t *testing.T) {
	db, mock := openMock(t, gorm.Config{})
	mock.ExpectBegin()
	mock.ExpectExec(insertNote).WithArgs(sqlmock.AnyArg(), "hello").WillReturnResult(sqlmock.NewResult(99, 1))
	mock.ExpectCommit()
	note := Note{Text: "hello"}
	must.OK(t, db.Create(&note).Error)
	must.Equal(t, must.Get(gormflake.Generator(db))(t).Layout().Decode(note.ID).Node, 3)
}

func TestIDStaysUnlessTheRowSurelyWasNotWritten(t *testing.T) {
	duplicate, killed := &mysqldriver.MySQLError{Number: 1062, Message: "Duplicate entry"}, &mysqldriver.MySQLError{Number: 1927, Message: "Connection was killed"}
	for name, c := range map[string]struct {
		transaction          bool
		insertErr, commitErr error
		stays                bool
	}{
		"rolled back":         {transaction: true, insertErr: mysqldriver.ErrInvalidConn},
		"commit lost":         {transaction: true, commitErr: mysqldriver.ErrInvalidConn, stays: true},
		"commit refused":      {transaction: true, commitErr: &mysqldriver.MySQLError{Number: 1213, Message: "Deadlock"}},
		"refused":             {insertErr: duplicate},
		"connection lost":     {insertErr: mysqldriver.ErrInvalidConn, stays: true},
		"killed":              {insertErr: killed, stays: true},
		"timed out in flight": {insertErr: context.DeadlineExceeded, stays: true},
		"unknown error":       {insertErr: errors.New("who knows"), stays: true},
	} {
		t.Run(name, func(t *testing.T) {
			db, mock := openMock(t, gorm.Config{SkipDefaultTransaction: !c.transaction})
			if c.transaction {
				mock.ExpectBegin()
			}
			mock.ExpectExec(insertNote).WillReturnResult(sqlmock.NewResult(0, 1)).WillReturnError(c.insertErr)
			if c.commitErr != nil {
				mock.ExpectCommit().WillReturnError(c.commitErr)
			} else if c.transaction {
				mock.ExpectRollback()
			}
			var note Note
			must.Fail(t, db.Create(&note).Error)
			must.Equal(t, note.ID != 0, c.stays)
		})
	}
}

func TestEndedContextLeavesNoID(t *testing.T) {
	db, _ := openMock(t, gorm.Config{SkipDefaultTransaction: true})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var note Note
	must.Be(t, db.WithContext(ctx).Create(&note).Error, context.Canceled)
	must.Equal(t, note.ID, 0)
}
