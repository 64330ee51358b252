package live

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// Unsupported says why a server's tables cannot be changed while they are in use, or returns "". The connection has to be
// configured, so that no limit cuts the list of variables short.
func Unsupported(ctx context.Context, conn *sql.Conn) (reason string, err error) {
	variables := map[string]string{}
	err = db.EachText(ctx, conn, func(row []string) { variables[row[0]] = row[1] },
		"SHOW GLOBAL VARIABLES WHERE variable_name IN ('version', 'wsrep_on', 'wsrep_provider', 'group_replication_single_primary_mode')")
	if err != nil {
		return "", err
	}
	return unsupported(variables), nil
}

func unsupported(variables map[string]string) string {
	// MySQL has renamed locked tables since 8.0.13, and has had SHOW REPLICA STATUS since 8.0.22.
	product, oldest := "MySQL", []int{8, 0, 22}
	if strings.Contains(variables["version"], "MariaDB") {
		product, oldest = "MariaDB", []int{10, 6, 0}
	}
	version := make([]int, 3)
	_, _ = fmt.Sscanf(variables["version"], "%d.%d.%d", &version[0], &version[1], &version[2]) // a part that cannot be read stays 0

	switch provider := variables["wsrep_provider"]; {
	case slices.Compare(version, oldest) < 0:
		return fmt.Sprintf("its server has the version %q, which is too old. Upgrade it to %s %d.%d.%d or later", variables["version"], product, oldest[0], oldest[1], oldest[2])
	// Percona XtraDB Cluster has no global wsrep_on.
	case provider != "" && !strings.EqualFold(provider, "none") && variables["wsrep_on"] != "OFF":
		return "its server is a Galera node, where a lock on a table does not stop the other nodes' writers, and DDL under such a lock can freeze the node. " +
			"Use a server that runs without Galera"
	case variables["group_replication_single_primary_mode"] == "OFF":
		return "its server has Group Replication in multi-primary mode, where a lock on a table does not stop the other members' writers. " +
			"Change the group to single-primary mode"
	}
	return ""
}
