package tovitess

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

var (
	plainAccount = regexp.MustCompile(`^[\w.-]{1,32}$`)
	// Vitess puts the columns of a lookup table into its statements as they are, and names its arguments after them.
	plainColumn = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// CheckSharing returns what keeps routers and Vitess from writing side by side, each with its remedy. It only reads.
func CheckSharing(ctx context.Context, k cluster.Keeper, v placement.Vitess) (obstacles []string, err error) {
	s := k.Snapshot()
	switch {
	case s.Home.Dialect != db.MySQL || s.IsShard(s.Home):
		return []string{"Vitess needs MySQL, and a home database that is no shard"}, nil
	case !plainAccount.MatchString(v.Account):
		return []string{fmt.Sprintf("the tablets' account %q has to be a user name without a host, of at most 32 letters, digits, dots, hyphens and underscores", v.Account)}, nil
	}
	for _, d := range s.Databases() {
		obstacle, err := accountObstacle(ctx, d, v.Account)
		if err != nil {
			return nil, d.Blame(err)
		} else if obstacle != "" {
			obstacles = append(obstacles, "database "+d.Name+": "+obstacle)
		}
	}
	reserved, err := db.Values[string](ctx, s.Home.Pool, "SELECT word FROM information_schema.keywords WHERE reserved = 1"+db.NoLimit)
	for _, t := range s.Tables.All() {
		for _, u := range s.Tables.Unique(t) {
			if obstacle := indexObstacle(u, reserved); obstacle != "" {
				obstacles = append(obstacles, "the unique index on "+u.String()+" "+obstacle)
			}
		}
	}
	return obstacles, s.Home.Blame(err)
}

// indexObstacle says why an index's claims cannot be the table of a lookup vindex, or returns "".
func indexObstacle(u *placement.Unique, reserved []string) string {
	if !u.Ready {
		return "is still being turned on. Run gormflake verify --repair"
	}
	for i, c := range u.Columns {
		switch {
		case !plainColumn.MatchString(c.Name) || schema.HasName(reserved, c.Name) || strings.EqualFold(c.Name, placement.KeyspaceIDColumn):
			return "has the column " + c.Name + ", whose name Vitess cannot use in a lookup table. Rename the column"
		case i > 0 && c.Nullable: // a row with a NULL has no entry
			return fmt.Sprintf("allows NULL in %s. Vitess would look rows up by %s alone, and miss those. Make %[1]s NOT NULL, and run gormflake verify --repair", c.Name, u.Columns[0].Name)
		}
	}
	return ""
}

// accountObstacle says why the triggers could not be made in a database, or could not tell Vitess from a router there.
func accountObstacle(ctx context.Context, d *cluster.Database, account string) (string, error) {
	var database string
	var isOwn, needsSuper bool
	err := d.Pool.QueryRowContext(ctx, "SELECT DATABASE(), "+sentBy(account)+", @@log_bin AND NOT @@log_bin_trust_function_creators").Scan(&database, &isOwn, &needsSuper)
	if err != nil {
		return "", err
	}
	grants, err := schema.ReadGrants(ctx, d.Pool)
	if err != nil {
		return "", err
	}
	missing := slices.DeleteFunc([]string{"TRIGGER", "ALTER", "DROP", "SELECT", "INSERT", "UPDATE", "DELETE"}, func(privilege string) bool {
		return grants.Allow(privilege, schema.Name{Schema: database})
	})
	switch hosts, err := hostsOf(ctx, d.Pool, account); {
	case err != nil && !db.IsDenied(err):
		return "", err
	case isOwn:
		return "this command has logged in as " + account + " too. The databases tell Vitess from the routers by its account, so give it one that nothing else uses", nil
	case err == nil && hosts == nil:
		return "its server has no user " + account + ". Create the tablets' account first", nil
	case len(missing) > 0:
		return "this account needs " + strings.Join(missing, ", ") + " on the database. Grant that, or use another account", nil
	case needsSuper && !grants.AllowLoggedTriggers(false):
		return "with the binary log on, this account may not create triggers. Use one with SUPER, or set log_bin_trust_function_creators", nil
	}
	return "", nil
}
