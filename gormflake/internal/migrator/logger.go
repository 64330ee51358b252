package migrator

import (
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/internal/caller"
)

// NamingCaller returns a session whose log names the application's line. GORM's logger names the first one outside GORM, which would
// be the plugin's. It has no option for that, so this makes it anew around another writer. Any other logger is left as it is.
func NamingCaller(db *gorm.DB) *gorm.DB {
	if reflect.TypeOf(db.Logger) != standardLogger {
		return db
	}
	fields := reflect.ValueOf(db.Logger).Elem()
	writer, _ := fields.FieldByName("Writer").Interface().(logger.Writer)
	config, _ := fields.FieldByName("Config").Interface().(logger.Config)
	if _, done := writer.(callerWriter); done || config.LogLevel <= logger.Silent {
		return db
	}
	return db.Session(&gorm.Session{Logger: logger.New(callerWriter{writer}, config)})
}

var standardLogger = reflect.TypeOf(logger.Discard)

type callerWriter struct{ logger.Writer }

// Printf replaces the first value, which in each of the logger's lines is the place.
func (w callerWriter) Printf(format string, values ...any) {
	w.Writer.Printf(format, append([]any{caller.Place()}, values[min(1, len(values)):]...)...)
}
