package engine

import (
	"context"
	"strconv"

	"github.com/gormflake/gormflake/internal/placement"
)

// notOfExtension is the SQL condition that no extension has made the object with an OID.
func notOfExtension(oid string) string {
	return "NOT EXISTS (SELECT FROM pg_depend WHERE objid = " + oid + " AND deptype = 'e')"
}

func (e *postgres) Describe(ctx context.Context, recorded []placement.Table) (*Schema, error) {
	present, err := e.link.Column(ctx, "SELECT relname FROM pg_class c WHERE relkind IN ('r', 'p') AND relnamespace = "+here+" AND "+notOfExtension("c.oid")+" ORDER BY 1")
	if err != nil {
		return nil, err
	}
	s := newSchema(e.schema, present, recorded)
	if err := e.link.read(ctx, append(pgProgramReadings(s), pgTableReading(s))...); err != nil {
		return nil, err
	}
	return s, e.link.describe(ctx, s)
}

func pgTableReading(s *Schema) reading {
	return reading{`SELECT relname, pg_total_relation_size(oid), relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)), relhasrules,
			EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled IN ('A', 'R') AND tgname NOT LIKE 'gormflake\_%')
		FROM pg_class c WHERE relkind IN ('r', 'p') AND relnamespace = ` + here, func(row []string) {
		t := s.Table(row[0])
		if t == nil {
			return
		}
		t.Bytes, _ = strconv.ParseInt(row[1], 10, 64) // it is a number
		for i, obstacle := range []string{"it is partitioned or inherited, which a move cannot reproduce", "it has a rule, which a move cannot reproduce",
			"it has a trigger that is enabled for replicas, which would fire again for each copied row"} {
			if row[2+i] == "true" {
				t.obstruct("%s", obstacle)
			}
		}
	}}
}

func pgProgramReadings(s *Schema) []reading {
	return []reading{{`SELECT tgname, relname, quote_ident(proname) || '() ' || prosrc FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid JOIN pg_proc p ON p.oid = tgfoid
		WHERE NOT tgisinternal AND relnamespace = ` + here + ` ORDER BY 2, 1`, func(row []string) {
		if !isOwn(row[0]) {
			s.Programs = append(s.Programs, Program{Kind: Trigger, Name: row[0], Table: row[1], Text: row[2]})
		}
	}}, {`SELECT proname, string_agg(prosrc, '; ') FROM pg_proc p WHERE pronamespace = ` + here + ` AND ` + notOfExtension("p.oid") + ` GROUP BY 1 ORDER BY 1`, func(row []string) {
		if !isOwn(row[0]) {
			s.Programs = append(s.Programs, Program{Kind: Routine, Name: row[0], Text: row[1]})
		}
	}}, {
		// What has a table's OID, and not its name: views, functions with a standard body, and the policies of other tables.
		`SELECT DISTINCT CASE classid WHEN 'pg_rewrite'::regclass THEN 'view' WHEN 'pg_proc'::regclass THEN 'routine' ELSE 'policy' END,
			COALESCE(ev_class::regclass::text, proname, polname), t.relname
		FROM pg_depend JOIN pg_class t ON t.oid = refobjid AND refclassid = 'pg_class'::regclass
		LEFT JOIN pg_rewrite r ON r.oid = objid AND classid = 'pg_rewrite'::regclass LEFT JOIN pg_proc f ON f.oid = objid AND classid = 'pg_proc'::regclass
		LEFT JOIN pg_policy y ON y.oid = objid AND classid = 'pg_policy'::regclass
		WHERE t.relnamespace = ` + here + ` AND t.relkind = 'r' AND (ev_class <> t.oid OR f.oid IS NOT NULL OR polrelid <> t.oid) ORDER BY 1, 2, 3`, func(row []string) {
			if last := len(s.Programs) - 1; last < 0 || s.Programs[last].Bound == nil || s.Programs[last].Name != row[1] {
				s.Programs = append(s.Programs, Program{Kind: row[0], Name: row[1]})
			}
			last := &s.Programs[len(s.Programs)-1]
			last.Bound = append(last.Bound, row[2])
		}}, {`SELECT DISTINCT pubname, tablename FROM pg_publication_tables WHERE schemaname = current_schema()`, func(row []string) {
		if s.Table(row[1]) != nil {
			s.Cautions = append(s.Cautions, "the publication "+row[0]+" has "+row[1]+", and its subscribers get no more of its rows after the switch")
		}
	}}}
}
