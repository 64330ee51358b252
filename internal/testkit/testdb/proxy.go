package testdb

import (
	"net"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// A Proxy stands before some databases on servers. Its zero value passes everything on.
type Proxy struct {
	// Swallows makes it drop all that it gets, and close nothing.
	Swallows atomic.Bool
	// Meddle is called before each packet is passed on, and with "" before a connection's end is. For as long as it takes, nothing
	// more goes that way. If it returns false, the connection is cut. It is set before the proxy's first use, or never.
	Meddle func(connection int64, fromClient bool, packet string) bool

	connections atomic.Int64

	mu   sync.Mutex
	sent []string
}

var loopback = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// Before returns a database as it is reached through the proxy.
func (p *Proxy) Before(t testing.TB, d Database) Database {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	address := loopback.FindString(d.DSN)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", address); err == nil {
				number := p.connections.Add(1)
				go p.pass(client, server, number, true)
				go p.pass(server, client, number, false)
			}
		}
	}()
	d.DSN = loopback.ReplaceAllString(d.DSN, listener.Addr().String())
	return d
}

func (p *Proxy) pass(from, to net.Conn, number int64, fromClient bool) {
	defer to.Close()
	for buffer := make([]byte, 1<<14); ; {
		n, err := from.Read(buffer)
		if p.Meddle != nil && !p.Meddle(number, fromClient, string(buffer[:n])) {
			_ = from.Close()
			return
		}
		if err != nil {
			return
		}
		if fromClient {
			p.mu.Lock()
			p.sent = append(p.sent, string(buffer[:n]))
			p.mu.Unlock()
		}
		if !p.Swallows.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction's read fails too
		}
	}
}

// Sent returns the packets that clients have sent so far.
func (p *Proxy) Sent() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.sent)
}
