// Package typed has the models of the create scenarios, with sqltype.ID keys.
package typed

import "github.com/gormflake/gormflake/sqltype"

// User has every kind of association.
type User struct {
	ID        sqltype.ID
	Name      string `gorm:"size:50;unique"`
	Age       int
	CompanyID *sqltype.ID
	Company   *Company
	Passport  *Passport
	Pets      []Pet
	Tags      []*Tag `gorm:"many2many:user_tags"`
}

// Company is what a User belongs to.
type Company struct {
	ID   sqltype.ID
	Name string `gorm:"size:50;unique"`
}

// Passport is what a User has one of.
type Passport struct {
	ID     sqltype.ID
	UserID *sqltype.ID
	Name   string
}

// Pet is what a User has many of. Its CHECK lets a test make a child fail.
type Pet struct {
	ID     sqltype.ID
	UserID *sqltype.ID
	Name   string `gorm:"check:name <> 'bad'"`
}

// Tag is shared between Users.
type Tag struct {
	ID   sqltype.ID
	Name string `gorm:"size:50;unique"`
}
