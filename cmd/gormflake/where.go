package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/cmd/gormflake/internal/query"
	"github.com/gormflake/gormflake/cmd/gormflake/internal/rowprint"
)

type location struct {
	query.Place
	Address string `json:"address"`
}

func newWhere() *cobra.Command {
	cmd := &cobra.Command{
		Use: "where TABLE ID | TABLE COLUMN=VALUE...", Short: "Name the database that has a row",
		Example: "  gormflake where orders 262158663861780516\n  gormflake where users email=ada@example.com",
	}
	var databases databaseFlags
	databases.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) < 2 {
			return errors.New("where needs a table, and an ID or COLUMN=VALUE (see gormflake where --help)")
		}
		var matches []query.Match
		for _, arg := range args[1:] {
			column, value, named := strings.Cut(arg, "=")
			if !named && len(args) > 2 {
				return errors.New("where takes one ID, or a COLUMN=VALUE for each column. Put a value with spaces in quotes")
			} else if !named {
				column, value = "", arg
			}
			matches = append(matches, query.Match{Column: column, Value: value})
		}
		return withCluster(cmd, &databases, func(c *query.Cluster) error {
			places, err := c.Locate(cmd.Context(), args[0], matches)
			if err != nil {
				return err
			}
			var found []location
			for _, p := range places {
				address, _ := databases.address(p.Database) // it has been opened
				if p.Home {
					address, _ = databases.homeAddress()
				}
				found = append(found, location{p, withoutAccount(address)})
			}
			return report(cmd, found, printLocations)
		})
	}
	return cmd
}

// withoutAccount returns the host, the port and the database of a DSN, and nothing else.
func withoutAccount(address string) string {
	if config, err := dsn.MySQL(address); err == nil {
		return config.Addr + "/" + config.DBName
	}
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return ""
	}
	return net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + config.Database
}

func printLocations(out io.Writer, found []location) {
	for _, l := range found {
		line := fmt.Sprintf("Database %s (%s) has %d rows", l.Database, l.Address, l.Rows)
		if l.Rows == 1 {
			line = fmt.Sprintf("Database %s (%s) has the row", l.Database, l.Address)
		}
		switch len(l.Slots) {
		case 0:
			line += ". The table is not sharded"
		case 1:
			line += fmt.Sprintf(", in slot %d", l.Slots[0])
		default:
			line += fmt.Sprintf(", in %d slots", len(l.Slots))
		}
		fmt.Fprintln(out, rowprint.Escape(line)+".")
	}
}
