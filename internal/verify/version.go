package verify

import (
	"context"
	"time"

	"github.com/gormflake/gormflake/internal/router/cluster"
)

// versions finds the shards that a change of the record has not reached, as after the death of the process that was making it.
func (r *run) versions(ctx context.Context) error {
	behind, err := r.behind(ctx)
	if behind != nil {
		time.Sleep(time.Second) // it may be on its way
		behind, err = r.behind(ctx)
	}
	if behind == nil || err != nil {
		return err
	}
	report, advice := r.find, "so some processes may go by the old one. Run verify with --repair"
	if r.mayRepair() {
		if err := r.cluster.Publish(ctx); err != nil {
			return err
		}
		report, advice = r.repaired, "and it has it now"
	}
	for _, d := range behind {
		report(Record, d, "", "a change of the record had not reached it, %s", advice)
	}
	return nil
}

func (r *run) behind(ctx context.Context) (behind []*cluster.Database, err error) {
	home, err := r.cluster.Home().Read(ctx)
	if err != nil {
		return nil, r.cluster.Home().Blame(err)
	}
	for _, d := range r.trusted {
		own, err := r.cluster.At(d).Read(ctx)
		if err != nil {
			return nil, d.Blame(err)
		} else if own.Version() < home.Version() {
			behind = append(behind, d)
		}
	}
	return behind, nil
}
