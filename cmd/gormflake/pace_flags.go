package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/admin"
)

// paceFlags are those of a step that copies rows.
type paceFlags struct {
	rate     int
	replicas []string
	maxLag   time.Duration
}

func (f *paceFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.rate, "max-rate", 0, "copy no more than this many `rows` a second (default no limit)")
	flags.StringArrayVar(&f.replicas, "replica", nil, "pause while this replica lags: a DSN, or a NAME for $"+dsnVariable+"_NAME; repeat it for more")
	flags.DurationVar(&f.maxLag, "max-lag", time.Second, "how far a replica may lag")
}

func (f *paceFlags) openReplicas(databases *databaseFlags) (replicas []*sql.DB, err error) {
	for i, text := range f.replicas {
		open := databases.connect
		if dsn.IsName(text) {
			open = databases.open
		}
		replica, err := open(text)
		if replica == nil {
			return nil, fmt.Errorf("--replica number %d: %w", i+1, cmp.Or(err, errors.New("no --database or variable has that name")))
		}
		replicas = append(replicas, replica)
	}
	return replicas, nil
}

// progressEvery is how often a stage that goes on gets a line.
const progressEvery = 2 * time.Second

// progressLines suit a log as well as a terminal: a copy can take hours.
type progressLines struct {
	out  io.Writer
	last string
	at   time.Time
}

func (p *progressLines) show(doing string, at admin.Headway) {
	stage, _, _ := strings.Cut(strings.ReplaceAll(doing, ",", ":"), ":") // without its figures
	if doing == "" || stage == p.last && time.Since(p.at) < progressEvery {
		return
	}
	p.last, p.at = stage, time.Now()
	if at.Total == 0 {
		fmt.Fprintln(p.out, doing)
		return
	}
	fmt.Fprintf(p.out, "%s: %d of %d rows (%d%%), %.0f rows/s, %v left\n", doing, at.Rows, at.Total, 100*at.Rows/at.Total, at.Rate, at.Left.Round(time.Second))
}
