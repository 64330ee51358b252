package db

import (
	"context"
	"errors"
	"strings"
)

// CheckReplica refuses a replica whose settings let one connection see a commit while another misses an earlier one.
func (d Dialect) CheckReplica(ctx context.Context, q Querier) error {
	if d != MySQL {
		return nil
	}
	values := map[string]string{}
	err := EachText(ctx, q, func(row []string) { values[strings.Replace(row[0], "slave", "replica", 1)] = row[1] }, Background+
		"SHOW VARIABLES WHERE Variable_name IN ('autocommit', 'replica_parallel_workers', 'slave_parallel_workers', 'replica_preserve_commit_order', 'slave_preserve_commit_order')")
	switch workers := values["replica_parallel_workers"]; {
	case values["autocommit"] == "OFF":
		return errors.New("its connections have autocommit off, and so keep reading an old snapshot: turn it on")
	case values["replica_preserve_commit_order"] == "OFF" && workers != "0" && workers != "1":
		return errors.New("it applies commits out of order: turn replica_preserve_commit_order on")
	}
	return err
}
