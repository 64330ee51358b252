package router

import (
	"context"
	"errors"
	"slices"

	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/trace"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// Send calls attempt until that does not have to be routed again, or has been too often, and traces it all as one statement.
// Attempt returns the statement's text.
func (r *Router) Send(ctx context.Context, attempt func(context.Context) (text string, err error)) error {
	ctx, traced := trace.Start(ctx, r.Tracers())
	text, err := attempt(ctx)
	for sent := 2; errors.Is(err, session.ErrAgain); sent++ {
		traced.Resent()
		text, err = attempt(ctx)
		err = session.LimitSends(sent, err)
	}
	if traced != nil {
		traced.End(text, err, isRefusal(err))
	}
	return err
}

var refusals = []error{plan.ErrNoShardKey, plan.ErrCannotMerge, plan.ErrWrongShard, plan.ErrCannotEnforce, txn.ErrSecondDatabase}

func isRefusal(err error) bool {
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}
