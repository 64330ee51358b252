version: "2"
sql:
  - engine: postgresql
    schema: migrations
    queries: store/queries.sql
    gen:
      go:
        package: store
        out: store
        overrides:
          - db_type: pg_catalog.int8
            go_type: github.com/gormflake/gormflake/sqltype.ID
          - db_type: pg_catalog.int8
            nullable: true
            go_type: github.com/gormflake/gormflake/sqltype.NullID
