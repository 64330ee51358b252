package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

// rowPrivileges are those with which applications and programs work.
var rowPrivileges = []string{"SELECT", "INSERT", "UPDATE", "DELETE", "EXECUTE", "TRIGGER"}

// holds reports whether some rights include one, by itself or as a right to the whole database.
func holds(rights []schema.AccountRight, r schema.AccountRight) bool {
	return slices.Contains(rights, r) || slices.Contains(rights, schema.AccountRight{Account: r.Account, Privilege: r.Privilege})
}

// canKeepDefiner reports whether this target can make a program for its definer, who can then do all that it could in the source.
func (e *mysql) canKeepDefiner(p schema.Program, had, has []schema.AccountRight) bool {
	needed := schema.AccountRight{Account: p.Definer, Privilege: map[string]string{schema.Trigger: "TRIGGER", schema.Routine: "EXECUTE"}[p.Kind]}
	isSystem := holds(has, schema.AccountRight{Account: p.Definer, Privilege: "SYSTEM_USER"})
	return e.grants.AllowAnyDefiner() && holds(has, needed) && (!isSystem || e.grants.Allow("SYSTEM_USER", schema.Name{})) &&
		!slices.ContainsFunc(had, func(r schema.AccountRight) bool {
			return r.Account == p.Definer && r.Kind == "" && slices.Contains(rowPrivileges, r.Privilege) && !holds(has, r)
		})
}

// carriedRights returns those to single things that the targets get.
func (s *Schema) carriedRights(rights []schema.AccountRight) []schema.AccountRight {
	programs := s.carried()
	return slices.DeleteFunc(slices.Clone(rights), func(r schema.AccountRight) bool {
		if r.Kind == "TABLE" {
			return s.Placement(r.Object) == nil && r.Object != placement.TableName
		}
		return r.Kind == "" || !slices.ContainsFunc(programs, func(p schema.Program) bool { return p.Form == r.Kind && strings.EqualFold(p.Name, r.Object) })
	})
}

// canGrant reports whether this target has the account, and its own may pass the right on.
func (e *mysql) canGrant(r schema.AccountRight, has []schema.AccountRight) bool {
	own := func(privilege string) bool {
		return holds(has, schema.AccountRight{Account: e.account, Privilege: privilege})
	}
	return own("GRANT OPTION") && own(r.Privilege) && slices.ContainsFunc(has, func(other schema.AccountRight) bool { return other.Account == r.Account })
}

// compareRights names the accounts that would have less in this target.
func (e *mysql) compareRights(s *Schema, had, has []schema.AccountRight) (concerns []Concern) {
	carried := s.carriedRights(had)
	for _, r := range had {
		switch {
		case holds(has, r):
		case slices.Contains(carried, r):
			if !e.canGrant(r, has) && (r.Kind == "TABLE" || r.Account != e.account) { // the maker of a routine gets the rights to it
				concerns = append(concerns, Concern{"rights", r.Account, "it has rights to " + r.Object + ", which the mover cannot grant in the target " + e.link.Name,
					"Create the account there, and give the mover's account those rights WITH GRANT OPTION", BlocksUnlessAccepted})
			}
		case (r.Kind == "" || isOwn(r.Object)) && r.Privilege == "SELECT" && !strings.HasPrefix(r.Account, "mysql."):
			concerns = append(concerns, Concern{"rights", r.Account, "it has rights to the whole database, or to tables of gormflake, that it lacks in the target " + e.link.Name,
				"Grant them there, if an application uses the account", Informs})
		}
	}
	return concerns
}

// grantSteps returns two for each right. The first only has the REVOKE, since a right outlives its table.
func (s *Schema) grantSteps(rights []schema.AccountRight) (steps []Step) {
	for _, r := range s.carriedRights(rights) {
		what, option := r.Privilege, ""
		if r.Column != "" {
			what += " (" + quote(r.Column) + ")"
		}
		on := " ON " + r.Kind + " " + quote(r.Object)
		revoke := "REVOKE " + what + on + " FROM " + db.MySQLAccount(r.Account)
		if what == "GRANT OPTION" {
			what, option = "USAGE", " WITH GRANT OPTION"
		}
		for _, step := range []Step{{Undo: revoke}, {Do: []string{"GRANT " + what + on + " TO " + db.MySQLAccount(r.Account) + option}, Revoke: revoke, Late: true}} {
			step.Name, step.Varies = "rights of "+r.Account, true
			step.Fit = func(ctx context.Context, target Engine) (Step, error) {
				to := target.(*mysql)
				has, err := to.rightsBefore(ctx)
				if slices.Contains(has, r) || !to.canGrant(r, has) {
					return Step{}, err
				}
				return step, err
			}
			steps = append(steps, step)
		}
	}
	return steps
}

// rightsBefore returns the rights in this database, as they were when they were first asked for.
func (e *mysql) rightsBefore(ctx context.Context) (_ []schema.AccountRight, err error) {
	if e.rights == nil {
		e.rights, err = schema.AccountRights(ctx, e.link.Conn)
	}
	return e.rights, err
}

// IsUndone reports whether an error of a step's Undo only says that there is nothing to take back.
func IsUndone(err error) bool {
	const noGrant, noTableGrant, noRoutineGrant, noTable, noRoutine = 1141, 1147, 1403, 1146, 1305
	return err == nil || slices.Contains([]int{noGrant, noTableGrant, noRoutineGrant, noTable, noRoutine}, db.MySQLNumber(err))
}
