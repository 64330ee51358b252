package migrations_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/migrations"
)

// A cutter holds the sockets of one run. It closes them all at a statement, which to the server is the death of the process.
type cutter struct {
	// at is told of each statement once it has been sent.
	at func(statement string) cut

	mu      sync.Mutex
	sockets []net.Conn
	cutAt   string
}

type cut int

const (
	noCut cut = iota
	cutWhileRunning
	cutAtReply
)

func (c *cutter) open(s *site) *sql.DB {
	config := must.Get(mysql.ParseDSN(s.With("interpolateParams=true").DSN))(s)
	config.Net, config.Logger = rand.Text(), log.New(io.Discard, "", 0)
	mysql.RegisterDialContext(config.Net, func(ctx context.Context, address string) (net.Conn, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.cutAt != "" {
			return nil, errors.New("the process is dead")
		}
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		c.sockets = append(c.sockets, socket)
		return cutSocket{socket, c}, nil
	})
	return sql.OpenDB(must.Get(mysql.NewConnector(config))(s))
}

// statement returns the statement at which the run was cut, or "".
func (c *cutter) statement() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cutAt
}

type cutSocket struct {
	net.Conn
	cutter *cutter
}

func (s cutSocket) Write(packet []byte) (int, error) {
	const header, query = 4, 3 // a command's first packet has the sequence number 0
	n, err := s.Conn.Write(packet)
	if err != nil || len(packet) <= header || packet[header-1] != 0 || packet[header] != query {
		return n, err
	}
	c, statement := s.cutter, string(packet[header+1:])
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.at(statement) {
	case noCut:
		return n, nil
	case cutAtReply:
		_, _ = s.Read(make([]byte, 1))
	case cutWhileRunning:
	}
	c.cutAt = statement
	for _, socket := range c.sockets {
		_ = socket.Close()
	}
	return n, nil
}

// steps tells the steps of a migration apart, across its runs. A step is a statement that may change something, without its rows and
// numbers, and with what the run said it was doing. So a table's chunks are one step, and a migration that is killed once at each still ends.
type steps struct {
	seen  map[string]bool
	doing atomic.Value
}

var (
	harmless = regexp.MustCompile(`^\W*(SELECT|SHOW|SET|DO|USE|WITH|BEGIN|START|KILL|ROLLBACK)\b`)
	details  = regexp.MustCompile(`(?s)^SET STATEMENT .*? FOR |\b\d+\b| (WHERE|VALUES) .*`)
)

func (s *steps) note(p migrations.Progress) {
	if !p.Waiting {
		s.doing.Store(p.Doing)
	}
}

func (s *steps) isNew(statement string) bool {
	statement = details.ReplaceAllString(statement, "")
	step := fmt.Sprint(s.doing.Load(), ": ", statement)
	isNew := !harmless.MatchString(statement) && !s.seen[step]
	s.seen[step] = true
	return isNew
}
