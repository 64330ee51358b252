package backup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A kind is a make of server.
type kind string

const (
	mySQL    kind = "MySQL"
	mariaDB  kind = "MariaDB"
	postgres kind = "PostgreSQL"
)

// A version is a series of releases, such as MySQL 8.4 or PostgreSQL 15.
type version struct{ major, minor int }

func (v version) before(other version) bool {
	return cmp.Or(v.major-other.major, v.minor-other.minor) < 0
}

// A release is what a server or a dump program says that it is.
type release struct {
	kind    kind
	version version
}

func (r release) String() string {
	if r.kind == postgres {
		return fmt.Sprintf("%s %d", r.kind, r.version.major)
	}
	return fmt.Sprintf("%s %d.%d", r.kind, r.version.major, r.version.minor)
}

var (
	postgresVersion = regexp.MustCompile(`PostgreSQL\)? (\d+)`)
	mysqlVersion    = regexp.MustCompile(`(\d+)\.(\d+)\.\d+`) // a dump program's own number has two parts
)

func parseRelease(text string) (r release) {
	if found := postgresVersion.FindStringSubmatch(text); found != nil {
		r.kind = postgres
		r.version.major, _ = strconv.Atoi(found[1])
		return r
	}
	if r.kind = mySQL; strings.Contains(text, "MariaDB") {
		r.kind = mariaDB
	}
	if found := mysqlVersion.FindStringSubmatch(text); found != nil {
		r.version.major, _ = strconv.Atoi(found[1])
		r.version.minor, _ = strconv.Atoi(found[2])
	}
	return r
}

// A server is that of one database.
type server struct {
	release
	// identity is the same for all of its databases.
	identity string
}

func (r *run) servers(ctx context.Context) ([]server, error) {
	servers := make([]server, len(r.databases))
	return servers, cluster.Each(r.databases, func(i int, d *cluster.Database) error {
		query := "SELECT VERSION(), CONCAT_WS(' ', @@hostname, @@port, @@datadir, @@server_id)"
		if d.Dialect == db.Postgres {
			query = "SELECT version(), concat_ws(' ', current_setting('port'), extract(epoch FROM pg_postmaster_start_time()))"
		}
		var text string
		err := d.Pool.QueryRowContext(ctx, query).Scan(&text, &servers[i].identity)
		if servers[i].release = parseRelease(text); err == nil && servers[i].kind == mySQL { // two hosts can have one name
			err = d.Pool.QueryRowContext(ctx, "SELECT @@server_uuid").Scan(&servers[i].identity)
		}
		return err
	})
}

// findProgram returns the first dump program on the PATH that is the server's own, and no older than it.
func findProgram(ctx context.Context, want release) (string, error) {
	names, args := []string{"mysqldump"}, []string{"--no-defaults", "--version"}
	switch want.kind {
	case mariaDB:
		names = []string{"mariadb-dump", "mysqldump"}
	case postgres:
		names, args = []string{"pg_dump"}, []string{"--version"}
	}
	var others string
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		for _, name := range names {
			path, err := exec.LookPath(filepath.Join(folder, name))
			if err != nil || !filepath.IsAbs(path) {
				continue
			}
			out, err := exec.CommandContext(ctx, path, args...).Output()
			found := parseRelease(strings.TrimPrefix(string(out), path))
			switch {
			case err != nil:
				others += fmt.Sprintf(" %s does not run: %v.", path, err)
			case found.kind != want.kind || found.version.before(want.version):
				others += fmt.Sprintf(" %s is that of %s.", path, found)
			default:
				return path, nil
			}
		}
	}
	return "", cmp.Or(ctx.Err(), fmt.Errorf("the PATH has no %s of %s or later.%s Install that server's client programs, or add their folder to the PATH", names[0], want, others))
}
