package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/router/cluster"
)

// databaseFlags name the databases of a cluster.
type databaseFlags struct {
	home  string
	named []string

	unused map[string]string // DSNs by name, of the databases that nobody has asked for yet
	opened []*sql.DB
}

func (f *databaseFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.home, "dsn", "", "the home database: a MySQL DSN, or a mysql:// or postgres:// URL (default $"+dsnVariable+")")
	cmd.Flags().StringArrayVar(&f.named, "database", nil, "a shard, as `NAME=DSN`; repeat it for each (default $"+dsnVariable+"_NAME)")
}

var databaseName = regexp.MustCompile(`^\w+$`)

// openHome checks the flags, and opens the home database. An error never quotes a value, which may hold a password.
func (f *databaseFlags) openHome() (*sql.DB, error) {
	f.unused = map[string]string{}
	for i, text := range f.named {
		name, address, _ := strings.Cut(text, "=")
		if !databaseName.MatchString(name) || address == "" {
			return nil, fmt.Errorf("--database number %d is not of the form NAME=DSN, such as 0=mysql://app@127.0.0.1/shard0", i+1)
		}
		if f.unused[name] != "" {
			return nil, fmt.Errorf("--database %s is given twice", name)
		}
		f.unused[name] = address
	}
	return f.connect(dsnOrDefault(f.home))
}

// open returns a database by its name, or nil if neither a flag nor a variable gives it.
func (f *databaseFlags) open(name string) (*sql.DB, error) {
	address := cmp.Or(f.unused[name], os.Getenv(dsnVariable+"_"+strings.ToUpper(name)))
	delete(f.unused, name)
	if address == "" {
		return nil, nil
	}
	return f.connect(address)
}

func (f *databaseFlags) connect(address string) (*sql.DB, error) {
	db, err := openSQL(address)
	if err == nil {
		f.opened = append(f.opened, db)
	}
	return db, err
}

func (f *databaseFlags) close() {
	for _, db := range f.opened {
		_ = db.Close() // the work is done
	}
}

// adviseDatabases says how to give the databases that an error finds missing.
func adviseDatabases(err error) error {
	if errors.Is(err, cluster.ErrNotGiven) {
		return fmt.Errorf("%w. Give each with --database NAME=DSN, or in %s_NAME", err, dsnVariable)
	}
	return err
}
