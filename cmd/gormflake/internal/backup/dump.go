package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A dumper dumps one database.
type dumper interface {
	// start does all that can be done ahead of the hold.
	start(ctx context.Context) (job, error)
}

// A job is one attempt at one dump.
type job struct {
	// take fixes the snapshot, during the hold. Write comes after the hold, and end after the job's context has ended.
	take  func(held context.Context) error
	write func(io.Writer) error
	end   func()
}

var errChanged = errors.New("a table was changed by DDL while the backup ran, so its dump could be wrong. Run this again")

// Dump writes NAME.sql for each database into a new folder. After an error there is no such folder.
func Dump(ctx context.Context, source Source, path string) (*Result, error) {
	r, err := begin(ctx, source)
	if err != nil {
		return nil, err
	}
	dumpers, err := r.dumpers(ctx, source)
	if err != nil {
		return nil, err
	}
	to, err := newFolder(path)
	if err != nil {
		return nil, err
	}
	defer to.discard()
	if err := retry(ctx, func() error { return r.dump(ctx, dumpers, to) }); err != nil {
		return nil, err
	}
	return &r.result, to.publish(&r.result)
}

func (r *run) dumpers(ctx context.Context, source Source) ([]dumper, error) {
	servers, err := r.servers(ctx)
	if err != nil {
		return nil, err
	}
	programs, dumpers := map[release]string{}, make([]dumper, len(servers))
	var postgreses []*postgresDumper
	slots := make(chan struct{}, postgresAtOnce)
	for i, d := range r.databases {
		s := servers[i]
		if !dsn.IsName(r.nameOf(d)) {
			return nil, fmt.Errorf("the name of database %q cannot be a file's", d.Name)
		}
		address, err := source.Address(r.nameOf(d))
		if err == nil && programs[s.release] == "" {
			programs[s.release], err = findProgram(ctx, s.release)
		}
		if err == nil && s.kind == postgres {
			p := &postgresDumper{pool: d.Pool, program: programs[s.release], server: s.identity, slots: slots}
			dumpers[i], postgreses, err = p, append(postgreses, p), p.prepare(ctx, address)
		} else if err == nil {
			dumpers[i], err = r.newMySQLDumper(ctx, d, s.kind, programs[s.release], address)
		}
		if err != nil {
			return nil, d.Blame(err)
		}
	}
	r.chooseSchemas(postgreses)
	return dumpers, nil
}

// dump makes one attempt. The first failure ends all of its dumps.
func (r *run) dump(ctx context.Context, dumpers []dumper, to *folder) error {
	running, fail := context.WithCancelCause(ctx)
	jobs := make([]job, len(dumpers))
	defer func() {
		fail(nil)
		for _, j := range jobs {
			if j.end != nil {
				j.end()
			}
		}
	}()
	err := cluster.Each(r.databases, func(i int, _ *cluster.Database) (err error) {
		jobs[i], err = dumpers[i].start(running)
		return err
	})
	if err == nil {
		err = r.atOneMoment(running, func(held context.Context, i int, _ *cluster.Database) error { return jobs[i].take(held) })
	}
	if err != nil {
		return err
	}
	go r.yieldToCutOver(running, fail)
	_ = each(r.databases, func(i int, d *cluster.Database) (err error) { // the first error is the context's cause
		if err = to.write(r.nameOf(d)+".sql", &r.result.Databases[i], jobs[i].write); err != nil {
			fail(d.Blame(err))
		}
		return err
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// A cut-over is the better explanation of a dump that has failed.
	limited, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	last := r.checkCutOver(limited)
	if errors.Is(last, errCutOver) {
		return last
	}
	return cmp.Or(context.Cause(running), last)
}

// yieldToCutOver ends the dumps, whose locks a cut-over would wait for.
func (r *run) yieldToCutOver(ctx context.Context, fail func(error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if err := r.checkCutOver(ctx); errors.Is(err, errCutOver) {
			fail(err)
		}
	}
}

// command returns that of a dump program, without the variables that have one of some prefixes.
func command(ctx context.Context, program string, args []string, prefixes ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = 5 * time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(append(prefixes, "GORMFLAKE_"), func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
	return cmd
}

// failure quotes what a dump program has said, which can have users' text in it.
func failure(program string, err error, said string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s has failed (%w): %.1000q", filepath.Base(program), err, strings.TrimSpace(said))
}

// authorities returns the file of those that Go trusts, since the dump programs have no such default.
func authorities() (string, error) {
	for _, path := range []string{os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", errors.New("the DSN asks to verify the server's certificate. For the dump program, name the authority's file in SSL_CERT_FILE")
}
