schema: [graph/schema.graphqls]
exec: {filename: graph/generated.go, package: graph}
model: {filename: graph/models.go, package: graph}
skip_mod_tidy: true
skip_validation: true
models:
  ID:
    model: github.com/gormflake/gormflake/sqltype.ID
