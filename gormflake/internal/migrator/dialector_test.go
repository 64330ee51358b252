package migrator

import (
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestTypeTagLosesItsCounter(t *testing.T) {
	for _, c := range []struct {
		dialector gorm.Dialector
		tag, want schema.DataType
	}{
		{mysql.Open(""), "bigint unsigned AUTO_INCREMENT", "bigint unsigned"},
		{mysql.Open(""), "serial", "bigint unsigned"},
		{mysql.Open(""), "bigint comment 'auto_increment'", "bigint comment 'auto_increment'"},
		{postgres.Open(""), "bigserial", "bigint"},
		{postgres.Open(""), "bigint GENERATED ALWAYS AS IDENTITY (START WITH 5) NOT NULL", "bigint NOT NULL"},
		{sqlite.Open(""), "integer autoincrement", "bigint"},
	} {
		must.Equal(t, (&Dialector{Dialector: c.dialector}).withoutCounter(c.tag), c.want)
	}
}
