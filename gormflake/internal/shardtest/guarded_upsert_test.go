package shardtest

import (
	"testing"

	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

type Tier struct {
	ID   sqltype.ID `gormflake:"broadcast"`
	Name string
}

type Patron struct {
	ID     sqltype.ID `gormflake:"shard"`
	Email  string     `gorm:"size:50;uniqueIndex" gormflake:"unique"`
	Visits int
	TierID sqltype.ID
	Tier   Tier
}

func TestSavingALoadedAssociationIsNoBroadcastWrite(t *testing.T) {
	eachClusterOf(t, setup{}, []any{&Tier{}, &Patron{}}, func(c *cluster) {
		writes := func() string {
			return testdb.Value[string](c, c.home.Open(c), "SELECT body FROM gormflake_placement WHERE name = 'writes:tiers'")
		}
		patron := Patron{Email: "a", Tier: Tier{Name: "gold"}}
		must.OK(c, c.db.Create(&patron).Error)
		before := writes()
		patron.Visits++
		must.OK(c, c.db.Save(&patron).Error)
		must.OK(c, c.db.Model(&patron).Update("visits", 2).Error)
		must.OK(c, c.db.Create(&Patron{Email: "b", Tier: patron.Tier}).Error)
		must.Equal(c, writes(), before)

		// An upsert that updates and has new IDs gets a guard on every server.
		must.OK(c, c.db.Save([]Tier{{ID: patron.TierID, Name: "old gold"}, {Name: "silver"}}).Error)
		must.True(c, writes() != before, "a write was not counted")
		must.Equal(c, c.copiesOf("tiers"), 2)
		skipping := clause.OnConflict{DoNothing: true}
		must.OK(c, c.db.Clauses(skipping).Create([]Patron{{Email: "a", TierID: patron.TierID}, {Email: "c", TierID: patron.TierID}}).Error)
		byID := clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: clause.AssignmentColumns([]string{"visits"})}
		must.True(c, c.db.Clauses(byID).Create(&Patron{Email: "c", TierID: patron.TierID}).Error != nil, "an address was stored twice")
		must.Equal(c, c.inPlace("patrons", "id"), 3)
	})
}
