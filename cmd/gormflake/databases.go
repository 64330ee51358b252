package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// databaseFlags name the databases of a cluster.
type databaseFlags struct {
	home    string
	named   []string
	pattern string

	mu     sync.Mutex      // databases may be opened in parallel
	unused map[string]bool // the names after --database that nobody has asked for yet
	opened []*sql.DB
}

func (f *databaseFlags) register(cmd *cobra.Command) {
	f.registerEach(cmd)
	cmd.Flags().StringVar(&f.pattern, "databases", "", "one `DSN` with {name} in it, for every database that has none of its own (default $"+databasesVariable+")")
}

// registerEach leaves out --databases, which in skew is a number.
func (f *databaseFlags) registerEach(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.home, "dsn", "", "the home database: a MySQL DSN, or a mysql:// or postgres:// URL (default $"+dsnVariable+")")
	cmd.Flags().StringArrayVar(&f.named, "database", nil, "a shard, as `NAME=DSN`; repeat it for each (default $"+dsnVariable+"_NAME)")
}

const databasesVariable = "GORMFLAKE_DATABASES"

// common is the address of the databases that have none of their own. It may be empty.
func (f *databaseFlags) common() dsn.Pattern {
	return dsn.Pattern(cmp.Or(f.pattern, os.Getenv(databasesVariable)))
}

// homeAddress is empty if nothing gives the home database.
func (f *databaseFlags) homeAddress() (string, error) {
	if own := cmp.Or(f.home, os.Getenv(dsnVariable)); own != "" {
		return own, nil
	}
	return f.address(placement.HomeName)
}

// address is empty if nothing gives that database.
func (f *databaseFlags) address(name string) (string, error) {
	for _, text := range f.named {
		if given, address, _ := strings.Cut(text, "="); given == name {
			return address, nil
		}
	}
	if own := os.Getenv(dsnVariable + "_" + strings.ToUpper(name)); own != "" || f.common() == "" {
		return own, nil
	}
	address, err := f.common().For(name)
	if err != nil {
		return "", fmt.Errorf("--databases or %s: %w", databasesVariable, err)
	}
	return address, nil
}

// openHome checks the flags, and opens the home database. An error never quotes a value, which may hold a password.
func (f *databaseFlags) openHome() (*sql.DB, error) {
	f.unused = map[string]bool{}
	for i, text := range f.named {
		name, address, _ := strings.Cut(text, "=")
		if !dsn.IsName(name) || address == "" {
			return nil, fmt.Errorf("--database number %d is not of the form NAME=DSN, such as 0=mysql://app@127.0.0.1/shard0", i+1)
		}
		if f.unused[name] {
			return nil, fmt.Errorf("--database %s is given twice", name)
		}
		f.unused[name] = true
	}
	address, err := f.homeAddress()
	if err != nil {
		return nil, err
	}
	delete(f.unused, placement.HomeName)
	return f.connect(address)
}

// open returns a database by its name, or nil if neither a flag nor a variable gives it.
func (f *databaseFlags) open(name string) (*sql.DB, error) {
	f.mu.Lock()
	delete(f.unused, name)
	f.mu.Unlock()
	address, err := f.address(name)
	if address == "" {
		return nil, err
	}
	return f.connect(address)
}

func (f *databaseFlags) connect(address string) (*sql.DB, error) {
	db, err := openSQL(address)
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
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
		return fmt.Errorf("%w. Set %s to one DSN with {name} in it, or give each with --database NAME=DSN or in %s_NAME", err, databasesVariable, dsnVariable)
	}
	return err
}

// adviseHome says how to give a home database that the pattern does not fit.
func adviseHome(cmd *cobra.Command, err error) error {
	if db.IsMissingDatabase(err) && !cmd.Flags().Changed("dsn") && os.Getenv(dsnVariable) == "" && os.Getenv(databasesVariable) != "" {
		return fmt.Errorf("%w. If %s does not give the home database with the name home, set %s too", err, databasesVariable, dsnVariable)
	}
	return err
}
