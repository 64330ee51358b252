package gormflake

import (
	"database/sql"
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/auditor"
	"github.com/gormflake/gormflake/internal/verify"
)

// A Finding is something that does not hold, or will not once the tagged models are in several databases. It has a String
// method, and four fields of text:
//
//   - Kind is "unique index", "foreign key", "table", "column", "counter" or "model".
//   - Name is that of the table, or of a constraint or a column with its table before it.
//   - Problem says what is wrong, and Remedy what to do.
type Finding = verify.Violation

// Audit compares some models with their tables, and lists what does not hold or will not, each with its remedy: unique indexes that
// cannot hold across databases, foreign keys that are not made or would cross databases, tables that differ between shards,
// columns that are too narrow for their IDs, and counters that are there or are missing when they should not be.
//
// It only reads, and reads no rows. Without shards it answers "what if I shard by these tags?".
func Audit(db *gorm.DB, models ...any) ([]Finding, error) {
	in, schemas, err := schemasOf(db, models)
	if err != nil {
		return nil, err
	}
	if len(models) == 0 {
		return nil, errors.New("gormflake: Audit needs the models to audit")
	}
	found, err := auditor.Run(db, auditor.Config{Plans: in.plans, Catalog: in.tables, Router: in.router}, schemas)
	if err != nil {
		return nil, fmt.Errorf("gormflake: auditing: %w", err)
	}
	return found, nil
}

// Repair does what the command gormflake verify --repair does, while applications run. It turns on a unique index of a table that
// has rows, sweeps stale claims, and makes the copies of broadcast tables equal to the home database's. Its error lists what is still
// wrong, such as the values that several rows have. It deletes no row of yours, and lists a copy that may have what the home has lost.
//
// It reads every sharded row. It does nothing without shards.
func Repair(db *gorm.DB) error { return repair(db, verify.Options{Repair: true}) }

// RepairOverwritingCopies is Repair with --overwrite-copies, which gives up whatever only the copies of a broadcast table have. It
// deletes their rows that the home database lacks, with the sharded rows to which that cascades, and undoes writes that the home has lost.
func RepairOverwritingCopies(db *gorm.DB) error {
	return repair(db, verify.Options{Repair: true, OverwriteCopies: true})
}

func repair(db *gorm.DB, opts verify.Options) error {
	in, err := installationOf(db)
	if err != nil || in.router == nil {
		return err
	}
	ctx := db.Statement.Context
	if err := in.router.Refresh(ctx); err != nil {
		return err
	}
	snapshot, pools := in.router.Snapshot(), map[string]*sql.DB{}
	for _, d := range snapshot.Shards {
		pools[d.Name] = d.Pool
	}
	report, err := verify.Run(ctx, snapshot.Home.Pool, func(name string) (*sql.DB, error) { return pools[name], nil }, opts)
	if err != nil {
		return fmt.Errorf("gormflake: repairing: %w", err)
	}
	problems := []error{in.router.Refresh(ctx)}
	for _, f := range report.Findings {
		if !f.Repaired {
			problems = append(problems, errors.New("gormflake: "+f.String()))
		}
	}
	return errors.Join(problems...)
}
