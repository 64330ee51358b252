package rowcopy

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/gormflake/gormflake/internal/db"
)

// PostgreSQL's COPY is several times as fast as SELECT and INSERT, and database/sql has no way to it. pgx has one. Its methods
// are looked up by their names, so that a program with another driver does not link it.

// A Conn is a session that lends its driver's connection, as those of package admin do.
type Conn interface {
	db.Querier
	WithDriver(ctx context.Context, work func(context.Context, driver.Conn) error) error
}

// copyMethods returns CopyTo and CopyFrom of the pgconn.PgConn behind a driver's connection, if it has one.
func copyMethods(own driver.Conn) (to, from reflect.Value, ok bool) {
	call := func(getter reflect.Value) reflect.Value {
		if !getter.IsValid() || getter.Type().NumIn() != 0 || getter.Type().NumOut() != 1 || getter.Type().Out(0).Kind() != reflect.Pointer {
			return reflect.ValueOf(struct{}{}) // which has no methods
		}
		return getter.Call(nil)[0]
	}
	takes := func(method reflect.Value, stream reflect.Type) bool {
		if !method.IsValid() || method.Type().NumOut() != 2 {
			return false
		}
		in := []reflect.Type{reflect.TypeFor[context.Context](), stream, reflect.TypeFor[string]()}
		return method.Type() == reflect.FuncOf(in, []reflect.Type{method.Type().Out(0), reflect.TypeFor[error]()}, false)
	}
	conn := call(call(reflect.ValueOf(own).MethodByName("Conn")).MethodByName("PgConn"))
	to, from = conn.MethodByName("CopyTo"), conn.MethodByName("CopyFrom")
	return to, from, takes(to, reflect.TypeFor[io.Writer]()) && takes(from, reflect.TypeFor[io.Reader]())
}

// HasCopy reports whether a connection's driver offers COPY. One that wraps pgx does not.
func HasCopy(ctx context.Context, conn Conn) (has bool) {
	_ = conn.WithDriver(ctx, func(_ context.Context, own driver.Conn) error { // a connection that has gone has none, and its next statement says why
		_, _, has = copyMethods(own)
		return nil
	})
	return has
}

// runCopy runs a COPY that writes to out, or else one that reads from in.
func runCopy(ctx context.Context, conn Conn, statement string, out io.Writer, in io.Reader) error {
	return conn.WithDriver(ctx, func(ctx context.Context, own driver.Conn) error {
		method, from, ok := copyMethods(own)
		if !ok {
			return errors.New("the driver has no COPY")
		}
		stream := reflect.ValueOf(out)
		if out == nil {
			method, stream = from, reflect.ValueOf(in)
		}
		err, _ := method.Call([]reflect.Value{reflect.ValueOf(ctx), stream, reflect.ValueOf(statement)})[1].Interface().(error)
		return err
	})
}

// lines takes what a COPY sends, which is one row at a time. After an error it drops the rest, since pgx would close the connection.
type lines struct {
	each func(line []byte) error
	err  error
}

func (l *lines) Write(line []byte) (int, error) {
	if l.err == nil && bytes.IndexByte(line, '\n') != len(line)-1 {
		l.err = errors.New("the server has not sent the rows of a COPY one by one")
	} else if l.err == nil {
		l.err = l.each(line)
	}
	return len(line), nil
}

// CopyRows is ReadRows by COPY. Its rows can go only to connections that have COPY too.
func (t *Table) CopyRows(ctx context.Context, conn Conn, labels Labels, condition string, each func(*Row) error) error {
	row, read := t.newRow()
	cells := make([]sql.RawBytes, 2+len(read))
	out := &lines{each: func(line []byte) error {
		rest := line[:len(line)-1]
		for i := range cells {
			if i == len(cells)-len(row.columns) {
				row.line = line[len(line)-1-len(rest):]
			}
			if cells[i], rest, _ = bytes.Cut(rest, []byte{'\t'}); string(cells[i]) == `\N` {
				cells[i] = nil
			}
		}
		return row.visit(cells, each)
	}}
	group, id := labels.orDefaults()
	err := runCopy(ctx, conn, fmt.Sprintf("COPY (SELECT %s, %s, %s FROM %s WHERE %s) TO STDOUT", group, id, t.Dialect.QuoteAll("", Names(read)), t.quoted(), condition), out, nil)
	if out.err != nil {
		return out.err
	}
	return err
}
