package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// settings are the server's variables that change what a statement answers or stores.
var settings = strings.Fields(`sql_mode old_mode lower_case_table_names transaction_isolation tx_isolation autocommit foreign_key_checks init_connect
	sql_safe_updates sql_select_limit sql_auto_is_null explicit_defaults_for_timestamp default_storage_engine default_collation_for_utf8mb4
	character_set_collations div_precision_increment default_week_format lc_time_names group_concat_max_len max_sort_length block_encryption_mode
	default_regex_flags windowing_use_high_precision cte_max_recursion_depth max_recursive_iterations max_sp_recursion_depth ngram_token_size
	innodb_ft_min_token_size innodb_ft_max_token_size innodb_ft_enable_stopword innodb_ft_server_stopword_table`)

const databaseCollation = "collation_database"

// defaults returns the settings, and the like of them. A time zone is given by its offsets, since SYSTEM says nothing.
func (e *mysql) defaults(ctx context.Context) (map[string]string, error) {
	offset := func(day string) string {
		return fmt.Sprintf("TIMESTAMPDIFF(MINUTE, '%[1]s', CONVERT_TZ('%[1]s', '+00:00', @@global.time_zone))", day)
	}
	row, err := db.LastRow(ctx, e.link.Conn, "SELECT default_collation_name, CONCAT('UTC plus ', "+offset("2025-01-15")+", ' minutes in January and ', "+offset("2025-07-15")+`, ' in July'),
		IF(CONVERT_TZ('2025-01-15', '+00:00', 'Asia/Tokyo') IS NULL, 'empty', 'loaded'), IF(VERSION() LIKE '%MariaDB%', 'MariaDB', 'MySQL')
		FROM information_schema.schemata WHERE schema_name = DATABASE()`)
	if err != nil || row == nil {
		return nil, err
	}
	found := map[string]string{databaseCollation: row[0], "time_zone": row[1], "mysql.time_zone_name": row[2], "server": row[3]}
	err = db.EachText(ctx, e.link.Conn, func(row []string) { found[row[0]] = row[1] }, "SHOW GLOBAL VARIABLES WHERE variable_name IN ('"+strings.Join(settings, "', '")+"')")
	return found, err
}

func (e *mysql) Foresee(ctx context.Context, s *Schema, targets []Target) (concerns []Concern, err error) {
	ours, err := e.defaults(ctx)
	if err != nil {
		return nil, err
	}
	rights, err := schema.AccountRights(ctx, e.link.Conn)
	if err != nil {
		return nil, err
	}
	if !e.grants.Allow("SELECT", schema.Name{Schema: "mysql"}) {
		concerns = append(concerns, Concern{"caution", "about rights", "the account may not read the database mysql, so the targets get no other account's rights to single tables or routines",
			"Grant it SELECT ON mysql.*, or grant those yourself after the copy", Informs})
	}
	for _, target := range targets {
		found, err := e.compareWith(ctx, s, ours, rights, target)
		if err != nil {
			return nil, fmt.Errorf("comparing it with database %s: %w", target.Name, err)
		}
		concerns = append(concerns, found...)
	}
	found, err := e.findUnmovableRows(ctx, s, targets)
	return append(concerns, found...), err
}

func (e *mysql) compareWith(ctx context.Context, s *Schema, ours map[string]string, rights []schema.AccountRight, target Target) (concerns []Concern, err error) {
	to := target.Engine.(*mysql)
	theirs, err := to.defaults(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		if value, has := theirs[name]; has && value != ours[name] {
			remedy := "Give the target's server the source's setting"
			if name == databaseCollation {
				remedy = "Run there: ALTER DATABASE " + quote(to.link.Conn.Database) + " COLLATE " + ours[name]
			}
			concerns = append(concerns, Concern{"setting", name, fmt.Sprintf("it is %q in database %s and %q in the target %s, so statements can mean something else there",
				ours[name], e.link.Name, value, target.Name), remedy, BlocksUnlessAccepted})
		}
	}
	granted, err := schema.AccountRights(ctx, to.link.Conn)
	if err != nil {
		return nil, err
	}
	present, err := schema.Routines(ctx, to.link.Conn, to.link.Conn.Database)
	if err != nil {
		return nil, err
	}
	for _, p := range s.carried() {
		shown, err := e.show(ctx, p)
		if err != nil {
			return nil, err
		}
		note := func(problem, remedy string) {
			concerns = append(concerns, Concern{p.Kind, p.Name, problem, remedy, BlocksUnlessAccepted})
		}
		if slices.ContainsFunc(present, func(r schema.Program) bool { return strings.EqualFold(r.Name, p.Name) && r.Form == p.Form }) {
			note("the target "+target.Name+" has one of that name already, which the triggers would call instead", "Drop it there")
			continue
		}
		if shown.databaseCollation != ours[databaseCollation] {
			note("it was made when the database's collation was "+shown.databaseCollation+", which its variables still have, and would not have in the targets", "Drop it and make it again")
		}
		if p.Definer != e.account && p.Definer != to.account && !to.canKeepDefiner(p, rights, granted) {
			note("its definer is "+p.Definer+", and in the target "+target.Name+" it would run with the rights of the mover's account instead",
				"Give that definer its rights to the whole target, and let the mover's account read the database mysql and set a definer")
		}
	}
	return append(concerns, to.compareRights(s, rights, granted)...), nil
}
