// Package tagged has the models of the create scenarios, with tagged integer keys.
package tagged

// User has every kind of association.
type User struct {
	ID        int64  `gormflake:"auto"`
	Name      string `gorm:"size:50;unique"`
	Age       int
	CompanyID *int64
	Company   *Company
	Passport  *Passport
	Pets      []Pet
	Tags      []*Tag `gorm:"many2many:user_tags"`
}

// Company is what a User belongs to.
type Company struct {
	ID   int64  `gormflake:"auto"`
	Name string `gorm:"size:50;unique"`
}

// Passport is what a User has one of.
type Passport struct {
	ID     int64 `gormflake:"auto"`
	UserID *int64
	Name   string
}

// Pet is what a User has many of. Its CHECK lets a test make a child fail.
type Pet struct {
	ID     int64 `gormflake:"auto"`
	UserID *int64
	Name   string `gorm:"check:name <> 'bad'"`
}

// Tag is shared between Users.
type Tag struct {
	ID   int64  `gormflake:"auto"`
	Name string `gorm:"size:50;unique"`
}
