package integrations

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/plugin/opentelemetry/tracing"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// spans makes one for each statement, with a child for each visit.
type spans struct{ trace.Tracer }

func (s spans) TraceStart(ctx context.Context) context.Context {
	ctx, _ = s.Start(ctx, "gormflake")
	return ctx
}

func (s spans) TraceEnd(ctx context.Context, t shard.Trace) {
	for _, v := range t.Visits {
		_, child := s.Start(ctx, "database "+v.Database, trace.WithTimestamp(v.Start))
		if v.Err != nil {
			child.SetStatus(codes.Error, v.Err.Error())
		}
		child.End(trace.WithTimestamp(v.Start.Add(v.Duration)))
	}
	span := trace.SpanFromContext(ctx)
	span.SetAttributes(attribute.String("db.query.text", t.SQL), attribute.Bool("gormflake.merged", t.Merged),
		attribute.Bool("gormflake.refused", t.Refused), attribute.Int("gormflake.resent", t.Resent))
	if t.Err != nil {
		span.SetStatus(codes.Error, t.Err.Error())
	}
	span.End()
}

func recording() (*tracetest.SpanRecorder, trace.TracerProvider) {
	recorder := tracetest.NewSpanRecorder()
	return recorder, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
}

func attributesOf(span sdktrace.ReadOnlySpan) (text string) {
	for _, a := range span.Attributes() {
		text += fmt.Sprint(a.Key, "=", a.Value.AsInterface(), "\n")
	}
	return text
}

func TestSpansOfTheRouter(t *testing.T) {
	recorder, provider := recording()
	c := newCluster(t, testdb.Postgres, "", shardsql.WithTracer(spans{provider.Tracer("gormflake")}))
	ids := c.seed()
	recorder.Reset()
	must.Equal(t, len(testdb.Column[string](t, c.db, "SELECT email FROM users WHERE id IN ($1, $2)", ids[1], ids[3])), 2)
	ended := recorder.Ended()
	must.Equal(t, len(ended), 3)
	must.Contain(t, attributesOf(ended[2]), "db.query.text=SELECT email", "gormflake.merged=true")
	must.Contain(t, ended[0].Name()+ended[1].Name(), "database 1", "database 3")
	must.Equal(t, ended[0].Parent().SpanID(), ended[2].SpanContext().SpanID())

	must.Fail(t, must.Err(c.db.Exec("DELETE FROM users")))
	must.Equal(t, recorder.Ended()[3].Status().Code, codes.Error)
}

func TestGORMsOwnPlugin(t *testing.T) {
	type User struct {
		gormflake.Model `gormflake:"shard"`
	}
	for _, before := range []bool{true, false} {
		recorder, provider := recording()
		db := must.Get(gorm.Open(mysql.Open(testdb.MySQL.New(t).DSN)))(t)
		defer gormtest.Pool(t, db).Close()
		plugins := []gorm.Plugin{tracing.NewPlugin(tracing.WithTracerProvider(provider), tracing.WithoutMetrics()),
			gormflake.New(gormflake.WithNode(1), gormflake.WithShards(testdb.MySQL.New(t).Open(t), testdb.MySQL.New(t).Open(t)))}
		if !before {
			plugins[0], plugins[1] = plugins[1], plugins[0]
		}
		must.OK(t, errors.Join(db.Use(plugins[0]), db.Use(plugins[1]), db.AutoMigrate(&User{})))
		recorder.Reset()
		must.OK(t, db.Create([]User{{gormflake.Model{ID: sqltype.ID(2)}}, {gormflake.Model{ID: 3}}}).Error)
		must.Equal(t, len(recorder.Ended()), 1)
		must.Contain(t, attributesOf(recorder.Ended()[0]), "server.address=127.0.0.1:", "db.query.text=INSERT INTO `users`", "db.rows_affected=2")
	}
}
