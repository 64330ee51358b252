package trace_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gormflake/gormflake/internal/router/trace"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/shard"
)

type recorder struct{ ended []shard.Trace }

func (*recorder) TraceStart(ctx context.Context) context.Context { return ctx }
func (r *recorder) TraceEnd(_ context.Context, t shard.Trace)    { r.ended = append(r.ended, t) }

func TestAStatementIsOneTrace(t *testing.T) {
	tracer, down := new(recorder), errors.New("down")
	ctx, statement := trace.Start(t.Context(), []shard.Tracer{tracer})
	must.Be(t, trace.In(ctx).Visit("a", 0).End(down), down)
	statement.Resent()
	must.OK(t, trace.In(ctx).Visit("b", 0).End(nil))
	statement.End("SELECT 1", nil, false)
	must.Equal(t, len(tracer.ended), 1)
	got := tracer.ended[0]
	must.Equal(t, fmt.Sprintln(got.SQL, got.Resent, got.Visits[0].Err, got.Visits[1].Database), "SELECT 1 1 down b\n")
}
