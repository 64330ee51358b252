package engine

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

func (e *postgres) Foresee(ctx context.Context, s *Schema, targets []Target) ([]Concern, error) {
	roles := s.inventory.roles()
	ours, err := schema.Defaults(ctx, e.link.Conn, roles)
	if err != nil {
		return nil, err
	}
	found := &Schema{}
	for _, target := range targets {
		to := target.Engine.(*postgres)
		err := cmp.Or(to.checkDefaults(ctx, ours, roles, e.link.Name, found), to.checkRoles(ctx, s.inventory, found), to.checkNeeds(ctx, s.inventory, found), to.checkNeighbours(ctx, s.inventory, found))
		if err != nil {
			return nil, fmt.Errorf("comparing it with database %s: %w", target.Name, err)
		}
		to.checkSchemaName(s, found)
	}
	return found.Concerns, nil
}

// roles returns those that own something of the inventory, or have a right to it.
func (v *inventory) roles() (roles []string) {
	for _, o := range v.carried {
		for _, right := range o.Rights {
			if right.Role != "public" {
				roles = append(roles, right.Role)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(roles)))
}

func (e *postgres) checkDefaults(ctx context.Context, ours []schema.Default, roles []string, source string, found *Schema) error {
	theirs, err := schema.Defaults(ctx, e.link.Conn, roles)
	if err != nil {
		return err
	}
	name, err := db.LastRow(ctx, e.link.Conn, "SELECT quote_ident(current_database())")
	if err == nil {
		found.Concerns = append(found.Concerns, compareDefaults(ours, theirs, source, e.link.Name, name[0])...)
	}
	return err
}

// compareDefaults returns a concern for each default that differs. Database is the target's name on its server.
func compareDefaults(ours, theirs []schema.Default, source, target, database string) (concerns []Concern) {
	find := func(list []schema.Default, like schema.Default) (value string, isSet bool) {
		at := slices.IndexFunc(list, func(d schema.Default) bool { return d.Name == like.Name && d.Scope == like.Scope })
		if at < 0 {
			return "not set", false
		}
		return fmt.Sprintf("%q", list[at].Value), true
	}
	for i, d := range slices.Concat(ours, theirs) {
		here, isOurs := find(ours, d)
		there, _ := find(theirs, d)
		// A target may get by ALTER DATABASE what the source has from its server.
		effective, _ := find(ours, schema.Default{Name: d.Name, Scope: schema.ThisSession})
		if plainSetting(here) == plainSetting(there) || i >= len(ours) && (isOurs || d.Scope == schema.WholeDatabase && plainSetting(effective) == plainSetting(there)) {
			continue
		}
		// What ALTER DATABASE has set shows in the session too, and is reported once, for the database.
		ourOwn, weSet := find(ours, schema.Default{Name: d.Name, Scope: schema.WholeDatabase})
		theirOwn, theySet := find(theirs, schema.Default{Name: d.Name, Scope: schema.WholeDatabase})
		if d.Scope == schema.ThisSession && (weSet || theySet) &&
			(!weSet || plainSetting(ourOwn) == plainSetting(here)) && (!theySet || plainSetting(theirOwn) == plainSetting(there)) {
			continue
		}
		c := Concern{Kind: "setting", Name: d.Name, Weight: BlocksUnlessAccepted}
		c.Problem = fmt.Sprintf("it is %s in database %s and %s in the target %s", here, source, there, target)
		if d.Scope != "" {
			c.Problem = "for " + d.Scope + ", " + c.Problem
		}
		switch {
		case d.Scope == "":
			c.Remedy = "Create the target again, with TEMPLATE template0 and the source's encoding and locale"
		case d.Statement == "":
			c.Remedy = "Make them the same with ALTER DEFAULT PRIVILEGES"
		case isOurs:
			c.Remedy = "Run there: " + fmt.Sprintf(d.Statement, database)
		default:
			c.Remedy = "Reset it there"
		}
		if d.Name == "collation_version" {
			c.Problem, c.Remedy = c.Problem+", so some texts may be sorted otherwise", ""
		}
		if !d.Answers {
			c.Weight = Informs
		}
		concerns = append(concerns, c)
	}
	return concerns
}

var sameSettings = strings.NewReplacer(`"etc/`, `"`, `gmt"`, `utc"`, "utf-8", "utf8", `"posix"`, `"c"`)

// plainSetting spells alike the quoted values that mean the same.
func plainSetting(value string) string { return sameSettings.Replace(strings.ToLower(value)) }

func (e *postgres) checkRoles(ctx context.Context, v *inventory, found *Schema) error {
	isMember := map[string]bool{}
	err := db.EachText(ctx, e.link.Conn, func(row []string) { isMember[row[0]] = row[1] == "true" }, "SELECT rolname, pg_has_role(oid, 'USAGE') FROM pg_roles")
	for _, o := range v.carried {
		if member, exists := isMember[o.Owner]; o.Definer && !exists {
			found.concern(BlocksUnlessAccepted, o.Kind, o.Name, "it runs with the rights of "+o.Owner+", and in the target "+e.link.Name+" it would run with those of the mover's account", "Create that role there")
		} else if exists && !member && (o.Definer || o.Kind == "table") {
			found.concern(Blocks, "rights", "in database "+e.link.Name, "the account lacks the role "+o.Owner+", which is to own the "+o.Kind+"s", "Grant that, or use another account")
		}
	}
	for _, role := range v.roles() {
		if _, exists := isMember[role]; !exists {
			found.concern(BlocksUnlessAccepted, "rights", role, "the target "+e.link.Name+" has no such role, so its grants would be lost, and what it owns would belong to the mover's account", "Create the role there")
		}
	}
	for _, n := range v.neighbours {
		if _, exists := isMember[n.Name]; n.Kind == "policy role" && !exists {
			found.concern(Blocks, "rights", n.Name, "a policy of "+n.Table+" is for this role, which the target "+e.link.Name+" lacks", "Create the role there")
		}
	}
	return err
}

// checkNeeds looks for what the tables need and the move cannot make, and for what the target has of its own under a carried name.
func (e *postgres) checkNeeds(ctx context.Context, v *inventory, found *Schema) error {
	for _, l := range v.required {
		err := e.link.Conn.Exec(ctx, l.to.Address)
		if db.IsRejection(err) {
			kind, name := kindAndName(l.to, l.to)
			found.concern(l.weight(), kind, name, "the "+l.from.Description+" needs the "+l.to.Description+", which a move cannot make, and the target "+e.link.Name+" lacks", "Make it there")
		} else if err != nil {
			return err
		}
	}
	present, err := schema.Objects(ctx, e.link.Conn, nil)
	if err != nil {
		return err
	}
	available, err := db.Values[string](ctx, e.link.Conn, "SELECT name::text FROM pg_available_extensions")
	for _, o := range v.carried {
		at := slices.IndexFunc(present, func(p schema.Object) bool { return p.Kind == o.Kind && p.Written == o.Written })
		switch {
		case o.Kind != "extension" && at >= 0 && present[at].Create != o.Create:
			found.concern(BlocksUnlessAccepted, o.Kind, o.Name, "the target "+e.link.Name+" has another of that name, which it would keep", "Drop it there")
		case o.Kind == "extension" && !slices.Contains(available, o.Name):
			weight := BlocksUnlessAccepted
			if o.needed {
				weight = Blocks
			}
			found.concern(weight, o.Kind, o.Name, "the server of the target "+e.link.Name+" does not have it", "Install it on that server")
		}
	}
	return err
}

func (e *postgres) checkNeighbours(ctx context.Context, v *inventory, found *Schema) error {
	theirs, err := schema.Neighbours(ctx, e.link.Conn, nil)
	if err != nil {
		return err
	}
	for _, n := range theirs {
		if n.Kind == "whole publication" {
			found.concern(BlocksUnlessAccepted, "publication", n.Name, "in the target "+e.link.Name+" "+takesNewTables, listTheTables)
		}
	}
	tablespaces, err := db.Values[string](ctx, e.link.Conn, "SELECT spcname::text FROM pg_tablespace")
	for _, n := range v.neighbours {
		if n.Kind == "tablespace" && !slices.Contains(tablespaces, n.Name) {
			found.concern(BlocksUnlessAccepted, n.Kind, n.Name, "the target "+e.link.Name+" has none of that name, and would use its default one", "Create it there")
		}
	}
	return err
}

// checkSchemaName looks for texts that would go on leading to the source's schema, in a target whose own has another name.
func (e *postgres) checkSchemaName(s, found *Schema) {
	if s.Name == e.link.Conn.Database {
		return
	}
	names := regexp.MustCompile(`(?i)(^|[^\w.])` + regexp.QuoteMeta(s.Name) + `"?\.|search_path=([^;]*[ ,"])?` + regexp.QuoteMeta(s.Name) + `([",;]|$)`)
	for _, part := range s.inventory.texts {
		if names.MatchString(part.Text) {
			kind, name := kindAndName(part, part)
			found.concern(BlocksUnlessAccepted, kind, cmp.Or(name, part.Description), "it names the schema "+s.Name+", and the schema of the target "+e.link.Name+" is "+e.link.Conn.Database,
				"Take the schema's name out, or use a target whose schema has the same name")
		}
	}
}

const (
	takesNewTables = "it takes in every new table, and so would publish the move's own. A subscriber stops at the first change to a table that it lacks"
	listTheTables  = "Replace it with a publication that lists its tables"
)

// judgeNeighbours notes what a source has beside its tables, and the targets do not get.
func (s *Schema) judgeNeighbours(neighbours []schema.Neighbour) {
	const weight = BlocksUnlessAccepted
	for _, n := range neighbours {
		switch {
		case n.Kind == "whole publication":
			s.concern(weight, "publication", n.Name, takesNewTables+". Nor does it get the sharded tables' rows after the switch", listTheTables)
		case n.Kind == "publication" && s.Table(n.Table) != nil:
			s.concern(weight, n.Kind, n.Name, "it has "+n.Table+", and its subscribers get no more of those rows after the switch", "Publish the table in each target after the copy, and subscribe there with copy_data = false")
		case n.Kind == "subscription":
			s.concern(weight, n.Kind, n.Name, "it writes "+n.Table+" past the router, and its changes reach no target after the switch", "Take the table out of it")
		case n.Kind == "security label":
			s.concern(weight, "table", n.Table, "it has a security label of "+n.Name+", which the targets do not get", "Give it the label in each target after the copy")
		case n.Kind == "oid column":
			s.concern(weight, "column", n.Table+"."+n.Name, "it holds OIDs, which mean nothing in another database. The large objects that they stand for stay behind", "Store the data as bytea")
		case n.Kind == "large objects":
			s.concern(weight, "table", "pg_largeobject", "the database has large objects, which stay behind. A column of any type may refer to them", "Store those of the moved tables as bytea")
		}
	}
}
