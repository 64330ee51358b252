package tovitess

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
)

// Facts are all that the checks, the files and the steps of a handover go by.
type Facts struct {
	// Was is the entry on record, which is the zero value before the first prepare. Wanted is the one that the step leads to.
	Was, Wanted placement.Vitess
	Tables      *placement.Tables
	// Databases has the shards, and then the home if it is none of them.
	Databases []*Database
	// Taken are the names that databases have ever had.
	Taken []string
	// Moving is true while a move is under way, and Retired until its old tables have been dropped.
	Moving, Retired bool
	// Reserved are the words that SQL has to quote.
	Reserved  []string
	Processes []presence.Process
	// Holders have a lease in the home database now.
	Holders  []snowflake.Holder
	Findings []verify.Finding
}

// A Database is the home or a shard. Only a MySQL server is asked for more than its version.
type Database struct {
	Name  string
	Home  bool
	Slots placement.Slots
	// Schema is the server's name for it.
	Schema string
	Server Server
	// AccountFault says why the tablets' account or the command's own will not do there, or is "".
	AccountFault string
	// Kinds says of each table whether it is a view.
	Kinds map[string]string

	// The rest is read from shards only.
	ForeignKeys []schema.ForeignKey
	// Triggers names the tables on which the application has some.
	Triggers []string
	// Keyless are the tables on record that have no primary key, and Unplaced those that have a row with a NULL or negative key.
	Keyless, Unplaced []string

	conn *cluster.Database
}

// A Server is what the server of a database says of itself.
type Server struct {
	// Product is MySQL, MariaDB or PostgreSQL.
	Product string
	// Settings has the global variables that the checks need, by their names in lower case.
	Settings map[string]string
}

const (
	mySQL  = "MySQL"
	leases = "gormflake_nodes"
)

func (d *Database) isShard() bool { return d.Slots != placement.Slots{} }

func (f *Facts) home() *Database {
	return f.Databases[slices.IndexFunc(f.Databases, func(d *Database) bool { return d.Home })]
}

func (f *Facts) shards() []*Database {
	return slices.DeleteFunc(slices.Clone(f.Databases), func(d *Database) bool { return !d.isShard() })
}

// otherProduct returns "" if every database is MySQL's.
func (f *Facts) otherProduct() string {
	if at := slices.IndexFunc(f.Databases, func(d *Database) bool { return d.Server.Product != mySQL }); at >= 0 {
		return f.Databases[at].Server.Product
	}
	return ""
}

func (f *Facts) recorded() []*placement.Table {
	return slices.Concat(f.Tables.All(), f.Tables.Broadcast())
}

// Survey reads the facts, and verifies every row unless the handover has finished. Like a verify, it changes nothing but to finish
// the transactions of dead writers. Open returns a shard's pool by its name, or nil if it has none.
func Survey(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error), wanted placement.Vitess) (*Facts, error) {
	f, err := connect(ctx, home, open)
	if err != nil {
		return nil, err
	}
	f.Wanted = wanted
	if f.Processes, err = presence.List(ctx, f.home().conn.On(nil)); err != nil {
		return nil, fmt.Errorf("reading what the processes have reported: %w", err)
	}
	for _, d := range f.Databases {
		if err := d.read(ctx, f); err != nil {
			return nil, fmt.Errorf("database %s: %w", d.Name, err)
		}
	}
	if f.otherProduct() != "" || f.Was.Stage == placement.Finished {
		return f, nil
	}
	if f.Reserved, err = db.Values[string](ctx, home, "SELECT word FROM information_schema.keywords WHERE reserved"); err != nil && !db.IsMissingTable(err) {
		return nil, err
	}
	if f.home().Kinds[leases] != "" {
		if f.Holders, err = liveHolders(ctx, home); err != nil {
			return nil, fmt.Errorf("reading the leases: %w", err)
		}
	}
	if f.Moving { // the rows are about to be elsewhere
		return f, nil
	}
	report, err := verify.Run(ctx, home, open, verify.Options{})
	if err != nil {
		return nil, err
	}
	f.Findings = report.Findings
	return f, nil
}

func liveHolders(ctx context.Context, home *sql.DB) ([]snowflake.Holder, error) {
	store, err := sqlstore.New(home)
	if err != nil {
		return nil, err
	}
	holders, err := snowflake.Holders(ctx, store)
	return slices.DeleteFunc(holders, func(h snowflake.Holder) bool { return h.Lapsed }), err
}

// connect goes by the home's record alone, since the shards have none after a handover. It is verify that compares them.
func connect(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error)) (*Facts, error) {
	conn, err := cluster.Connect(ctx, home, placement.HomeName)
	if err != nil {
		return nil, fmt.Errorf("the home database: %w", err)
	}
	entries, err := conn.On(nil).Read(ctx)
	if err == nil && !entries.Settled() {
		err = errors.New("it has no placement record, so there is no cluster to hand over. For a new keyspace, see gormflake vschema --help")
	}
	f := &Facts{Moving: entries[cluster.MoveEntry] != "", Retired: entries[cluster.RetiredEntry] != ""}
	var record placement.Record
	if err == nil {
		record, err = entries.Record()
	}
	if err == nil {
		f.Was, err = entries.Vitess()
	}
	if err == nil {
		f.Tables, err = entries.All(nil)
	}
	if err != nil {
		return nil, fmt.Errorf("the home database: %w", err)
	} else if err := record.CheckIsHome(); err != nil {
		return nil, err
	}
	record = record.Named()
	f.Taken = record.Names
	indexes := record.Shards()
	if !slices.Contains(indexes, record.Database) {
		indexes = append(indexes, record.Database)
	}
	var missing []string
	for _, index := range indexes {
		d := &Database{Name: record.NameOf(index), Home: index == record.Database, Slots: record.SlotsOf(index), conn: conn}
		if f.Databases = append(f.Databases, d); d.Home {
			continue
		}
		pool, err := open(d.Name)
		if err == nil && pool == nil {
			missing = append(missing, d.Name)
		} else if err == nil {
			d.conn, err = cluster.Connect(ctx, pool, d.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("database %s: %w", d.Name, err)
		}
	}
	if missing != nil {
		return nil, fmt.Errorf("%w: %s", cluster.ErrNotGiven, strings.Join(missing, ", "))
	}
	return f, nil
}

func (d *Database) read(ctx context.Context, f *Facts) (err error) {
	pool := d.conn.Pool
	if d.conn.Dialect != db.MySQL {
		d.Server.Product = "PostgreSQL"
		return nil
	}
	d.Server = Server{mySQL, map[string]string{}}
	err = db.EachText(ctx, pool, func(row []string) { d.Server.Settings[row[0]] = row[1] },
		"SHOW GLOBAL VARIABLES WHERE variable_name IN ('version', 'server_uuid', 'gtid_mode', 'log_bin', 'binlog_format', 'binlog_row_image')")
	if err != nil {
		return err
	} else if strings.Contains(d.Server.Settings["version"], "MariaDB") {
		d.Server.Product = "MariaDB"
		return nil
	}
	if err := pool.QueryRowContext(ctx, "SELECT DATABASE()").Scan(&d.Schema); err != nil {
		return err
	}
	if f.Wanted.Stage == placement.Prepared && plainAccount.MatchString(f.Wanted.Account) {
		if d.AccountFault, err = accountObstacle(ctx, d.conn, f.Wanted.Account); err != nil {
			return err
		}
	}
	if d.Kinds, err = schema.Kinds(ctx, pool, db.MySQL); err != nil || !d.isShard() {
		return err
	}
	if d.ForeignKeys, err = schema.ForeignKeys(ctx, pool, db.MySQL); err != nil {
		return err
	}
	triggers, err := schema.TriggerNames(ctx, pool, db.MySQL, "", false)
	if err != nil {
		return err
	}
	for _, table := range slices.Sorted(maps.Keys(triggers)) {
		if slices.ContainsFunc(triggers[table], func(name string) bool { return !strings.HasPrefix(name, "gormflake_") }) {
			d.Triggers = append(d.Triggers, table)
		}
	}
	for _, t := range f.recorded() {
		if f.Was.Stage == placement.Finished { // nothing is checked any more
			break
		} else if err := d.readTable(ctx, t); err != nil {
			return fmt.Errorf("table %s: %w", t.Name, err)
		}
	}
	return nil
}

func (d *Database) readTable(ctx context.Context, t *placement.Table) error {
	found, err := schema.ReadTable(ctx, d.conn.Pool, db.MySQL, t.Name)
	if err != nil || found.Columns == nil { // verify reports what is missing
		return err
	}
	if found.Primary() == nil {
		d.Keyless = append(d.Keyless, t.Name)
	}
	if t.Broadcast || found.Column(t.Key.Name) == nil || found.Column(t.VindexColumn()) == nil {
		return nil
	}
	row, err := db.LastRow(ctx, d.conn.Pool, "SELECT 1 FROM "+unplacedRows(t)+" LIMIT 1")
	if row != nil {
		d.Unplaced = append(d.Unplaced, t.Name)
	}
	return err
}

// unplacedRows returns what follows FROM in a query for the rows that reverse_bits has no place for.
func unplacedRows(t *placement.Table) string {
	return fmt.Sprintf("%s WHERE %s IS NULL OR %s < 0", db.MySQL.QuoteTable(t.Name), db.MySQL.Quote(t.Key.Name), db.MySQL.Quote(t.VindexColumn()))
}
