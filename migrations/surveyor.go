package migrations

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// A surveyor fills a survey. Everything that a plan depends on is read here, before planning starts.
type surveyor struct {
	conn   *admin.Conn
	config *config
	survey *survey
	// steps are those that will be planned.
	steps []Step
	// earlier is the survey that is being repeated, or nil. What it has learned from the tables' rows is kept.
	earlier *survey
}

// survey reads what Status needs: the keys, the columns that hold them, and the journal.
func (s *session) survey(ctx context.Context) (*survey, error) {
	return s.surveyFor(ctx, nil, nil)
}

// surveyFor also reads what the plans of these steps need.
func (s *session) surveyFor(ctx context.Context, steps []Step, earlier *survey) (*survey, error) {
	r := surveyor{conn: s.conn, config: s.config, steps: steps, earlier: earlier}
	// Reading a definition needs a lock too, and so may have to wait.
	err := s.patiently(ctx, func(ctx context.Context) error {
		r.survey = &survey{database: s.database, server: s.server, taken: time.Now(), parents: map[schema.Name][]schema.Name{}}
		return r.read(ctx)
	})
	if err != nil {
		return nil, fmt.Errorf("migrations: %w", err)
	}
	return r.survey, nil
}

func (r surveyor) read(ctx context.Context) error {
	if err := r.readKeys(ctx); err != nil || len(r.steps) == 0 {
		return err
	}
	for _, read := range []func(context.Context) error{r.guessReferences, r.readDefinitions, r.readPrograms, r.chooseZones, r.examineGroups} {
		if err := read(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r surveyor) readKeys(ctx context.Context) error {
	if err := r.readCatalog(ctx); err != nil {
		return err
	}
	if err := r.confirmReferences(ctx); err != nil {
		return err
	}
	if err := r.survey.selectKeys(r.config.tables); err != nil {
		return err
	}
	if err := r.findHolders(ctx); err != nil {
		return err
	}
	return r.measureKeys(ctx)
}

// load adds the databases of these tables to the catalog.
func (r surveyor) load(ctx context.Context, tables ...schema.Name) error {
	for _, table := range tables {
		if err := r.survey.catalog.Load(ctx, r.conn, table.Schema); err != nil {
			return err
		}
	}
	return nil
}

func (r surveyor) readCatalog(ctx context.Context) (err error) {
	v := r.survey
	if v.grants, err = schema.ReadGrants(ctx, r.conn); err != nil {
		return err
	}
	if v.catalog, err = schema.ReadCatalog(ctx, r.conn, v.server.foldsNames); err != nil {
		return err
	}
	if err := v.catalog.Load(ctx, r.conn, v.database); err != nil {
		return err
	}
	v.tables = v.catalog.Tables(v.database)
	v.hasJournal = v.catalog.Table(journalOf(v.database)) != nil
	if v.hasJournal {
		if v.notes, err = readJournal(ctx, r.conn, v.database); err != nil {
			return err
		}
	}
	if err := r.loadCopied(ctx); err != nil {
		return err
	}
	v.addForeignKeys()
	for _, k := range v.foreignKeys {
		if k.note == nil {
			continue
		}
		if err := r.load(ctx, k.Child, k.Parent); err != nil {
			return err
		}
	}
	return nil
}

// loadCopied reads the tables of an unfinished copy. It leaves out the triggers that are dropped ahead of anything else.
func (r surveyor) loadCopied(ctx context.Context) error {
	for _, n := range r.survey.notes {
		if n.Copied != nil {
			if err := r.load(ctx, *n.Copied); err != nil {
				return err
			} else if t := r.survey.catalog.Table(*n.Copied); t != nil {
				t.Triggers = slices.DeleteFunc(t.Triggers, isToolTrigger)
			}
		}
		for i := 0; n.Group != nil && i < len(n.Group.Members); i++ {
			if err := r.load(ctx, n.Group.Members[i].Table); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r surveyor) measureKeys(ctx context.Context) error {
	v := r.survey
	for _, k := range v.keys {
		if err := k.Table.ReadDefinition(ctx, r.conn); err != nil {
			return err
		}
		// An AUTO_INCREMENT column has an index, so this reads one row.
		row, err := db.LastRow(ctx, r.conn, "SELECT MAX("+db.MySQL.Quote(k.Name)+") FROM "+k.Table.SQL())
		if err != nil {
			return fmt.Errorf("reading the highest ID of %s: %w", k.Table.SQL(), err)
		}
		stored, _ := strconv.ParseUint(row[0], 10, 64) // none, or only negative ones
		k.counter = k.Table.Definition.Counter()
		k.highest = max(stored, k.counter-1)

		if k.Table.Counter != nil && v.hidesTriggers(k) {
			return fmt.Errorf("%w: the account lacks the TRIGGER privilege on %s, so it cannot see whether that table is switched", db.ErrDenied, v.tableName(k.Table.Name))
		}
		k.state = stateOf(k)
		if k.outdated, err = r.findOutdated(ctx, k.Table); err != nil {
			return err
		}
	}
	return nil
}

// readDefinitions reads those of the tables that a step may alter: the ones that hold a key, and the ones whose
// foreign key may have to be taken away or put back. It also reads those of MERGE tables, which list their parts.
func (r surveyor) readDefinitions(ctx context.Context) error {
	v := r.survey
	holding := map[schema.Name]bool{}
	for _, c := range v.holders {
		holding[c.Table.Name] = true
		if err := c.Table.ReadDefinition(ctx, r.conn); err != nil {
			return err
		}
	}
	for _, t := range v.tables {
		if !t.Merge {
			continue
		}
		// One that the server will not show is broken already, or closed to the account.
		if err := t.ReadDefinition(ctx, r.conn); err != nil && db.MySQLNumber(err) == 0 {
			return err
		}
	}
	for _, k := range v.foreignKeys {
		if !holding[k.Parent] && k.note == nil {
			continue
		}
		if err := r.load(ctx, k.Child); err != nil {
			return err
		}
		child := v.catalog.Table(k.Child)
		if child == nil {
			continue
		}
		if err := child.ReadDefinition(ctx, r.conn); err != nil {
			return err
		}
	}
	return nil
}
