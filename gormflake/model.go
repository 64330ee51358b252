package gormflake

import (
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/sqltype"
)

// Model is gorm.Model with an ID that the plugin fills, and that goes to JSON as a string. JavaScript would round a number.
//
//	type User struct {
//		gormflake.Model `gormflake:"shard"` // a tag here is for the ID
//		Name string
//	}
type Model struct {
	ID        sqltype.ID `gorm:"primarykey"`
	CreatedAt time.Time
	UpdatedAt time.Time
	DeletedAt gorm.DeletedAt `gorm:"index"`
}
