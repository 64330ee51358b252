package engine

import (
	"context"
	"strconv"

	"github.com/gormflake/gormflake/internal/router/topology"
)

var pgRules = map[string]string{"c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}

// pgName is the SQL for the name of the table c, with its schema if that is another.
func pgName(c string) string {
	return "CASE WHEN " + c + ".relnamespace = " + here + " THEN " + c + ".relname::text ELSE " + c + ".relnamespace::regnamespace || '.' || " + c + ".relname END"
}

// notOfExtension is the SQL condition that no extension has made the object with an OID.
func notOfExtension(oid string) string {
	return "NOT EXISTS (SELECT FROM pg_depend WHERE objid = " + oid + " AND deptype = 'e')"
}

func (e *postgres) Describe(ctx context.Context, sharded []topology.Table) (*Schema, error) {
	present, err := e.link.Column(ctx, "SELECT relname FROM pg_class c WHERE relkind IN ('r', 'p') AND relnamespace = "+here+" AND "+notOfExtension("c.oid")+" ORDER BY 1")
	if err != nil {
		return nil, err
	}
	s := newSchema(e.schema, present, sharded)
	if err := e.link.read(ctx, append(pgTableReadings(s), pgProgramReadings(s)...)...); err != nil {
		return nil, err
	}
	s.chooseKeys()
	return s, nil
}

func pgTableReadings(s *Schema) []reading {
	sharded := func(each func(t *Table, row []string)) func([]string) {
		return func(row []string) {
			if t := s.Table(row[0]); t != nil {
				each(t, row[1:])
			}
		}
	}
	return []reading{{`SELECT relname, pg_total_relation_size(oid), relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)), relhasrules,
			EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled IN ('A', 'R') AND tgname NOT LIKE 'gormflake\_%')
		FROM pg_class c WHERE relkind IN ('r', 'p') AND relnamespace = ` + here, sharded(func(t *Table, row []string) {
		t.Bytes, _ = strconv.ParseInt(row[0], 10, 64) // it is a number
		for i, obstacle := range []string{"it is partitioned or inherited, which a move cannot reproduce", "it has a rule, which a move cannot reproduce",
			"it has a trigger that is enabled for replicas, which would fire again for each copied row"} {
			if row[1+i] == "true" {
				t.obstruct("%s", obstacle)
			}
		}
	})}, {`SELECT relname, attname, (WITH RECURSIVE under(type, modifier) AS (SELECT atttypid, atttypmod
				UNION ALL SELECT typbasetype, typtypmod FROM under JOIN pg_type ON oid = type AND typtype = 'd') -- a domain may refuse the log's NULLs
			SELECT format_type(type, modifier) || CASE WHEN attcollation <> typcollation THEN ' COLLATE ' || attcollation::regcollation ELSE '' END
				FROM under JOIN pg_type ON oid = type AND typtype <> 'd'),
			NOT attnotnull, attgenerated <> '', attidentity <> '' OR COALESCE(pg_get_expr(adbin, adrelid) LIKE '%nextval(%', false)
		FROM pg_attribute JOIN pg_class c ON c.oid = attrelid LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
		WHERE relnamespace = ` + here + ` AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped ORDER BY relname, attnum`, sharded(func(t *Table, row []string) {
		t.Columns = append(t.Columns, Column{
			Name: row[0], Type: row[1], Nullable: row[2] == "true", Generated: row[3] == "true", Counter: row[4] == "true",
			read: "format('%%L', %[1]s)", hash: "%[1]s",
		})
	})}, {`SELECT c.relname, i.relname, indisprimary, indisunique OR indisexclusion, indpred IS NOT NULL OR indisexclusion OR NOT indisvalid, NOT indimmediate,
			COALESCE(attname, pg_get_indexdef(indexrelid, position::int, true))
		FROM pg_index JOIN pg_class c ON c.oid = indrelid JOIN pg_class i ON i.oid = indexrelid CROSS JOIN unnest(indkey) WITH ORDINALITY part(number, position)
		LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE c.relnamespace = ` + here + ` AND position <= indnkeyatts ORDER BY 1, 2, position`, sharded(func(t *Table, row []string) {
		t.addIndexPart(Index{Name: row[0], Primary: row[1] == "true", Unique: row[2] == "true", Partial: row[3] == "true", Deferred: row[4] == "true"}, row[5])
	})}, {`SELECT conname, ` + pgName("c") + `, ` + pgName("p") + `, confdeltype::text, confupdtype::text, c.relnamespace <> p.relnamespace, pg_get_constraintdef(k.oid), ca.attname, pa.attname
		FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid JOIN pg_class p ON p.oid = confrelid CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY part(own, other, position)
		JOIN pg_attribute ca ON ca.attrelid = c.oid AND ca.attnum = own JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = other
		WHERE contype = 'f' AND conparentid = 0 AND ` + here + ` IN (c.relnamespace, p.relnamespace) ORDER BY 2, 1, position`, func(row []string) {
		s.addKeyPart(ForeignKey{Name: row[0], Child: row[1], Parent: row[2], OnDelete: pgRules[row[3]], OnUpdate: pgRules[row[4]], Outside: row[5] == "true", Definition: row[6]}, row[7], row[8])
	}}}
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
