package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/placement"
)

// ErrHandedOver says that only Vitess may use the shards.
var ErrHandedOver = errors.New("gormflake: the shards have been handed to Vitess")

func refuseIfFinished(v placement.Vitess) error {
	if v.Stage != placement.Finished {
		return nil
	}
	return fmt.Errorf("%w. Connect to the keyspace %s on vtgate, with the plain plugin and no list of shards or databases", ErrHandedOver, v.Keyspace)
}

// CheckNotHandedOver returns ErrHandedOver once this process has heard of it.
func (s *Snapshot) CheckNotHandedOver() error { return refuseIfFinished(s.Tables.Vitess) }

// RefuseForVitess is placement.Vitess.Refuse by the home database's record as it is now, since the change may have been long in the making.
func (k Keeper) RefuseForVitess(ctx context.Context, change string) error {
	found, err := k.Home().Read(ctx)
	v, damage := found.Vitess()
	return cmp.Or(k.Home().Blame(cmp.Or(err, damage)), v.Refuse(change))
}
