package automigrate

import (
	"errors"

	"gorm.io/gorm"
)

// Install wraps the database's dialector. While GORM builds a statement it shows the original again,
// because values such as those of gorm.io/datatypes choose their SQL by asserting its type.
func Install(db *gorm.DB, d *Dialector) error {
	d.Dialector, db.Dialector = db.Dialector, d
	c := db.Callback()
	return errors.Join(
		c.Create().Replace("gorm:create", d.hidden(c.Create().Get("gorm:create"))),
		c.Query().Replace("gorm:query", d.hidden(c.Query().Get("gorm:query"))),
		c.Update().Replace("gorm:update", d.hidden(c.Update().Get("gorm:update"))),
		c.Delete().Replace("gorm:delete", d.hidden(c.Delete().Get("gorm:delete"))),
		c.Row().Replace("gorm:row", d.hidden(c.Row().Get("gorm:row"))),
	)
}

func (d *Dialector) hidden(next func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		shared := db.Config
		if shared.Dialector == gorm.Dialector(d) {
			own := *shared
			own.Dialector = d.Dialector
			db.Config = &own
		}
		next(db)
		db.Config = shared
	}
}
