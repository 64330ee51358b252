package fill

import (
	"reflect"
	"sync"
	"testing"

	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/sqltype"
)

type parent struct {
	ID       sqltype.ID
	Children []child
}

type child struct{ ID, ParentID sqltype.ID }

func TestLedgerTakesBackOnlyWhatWasNotWritten(t *testing.T) {
	s := must.Get(schema.Parse(&parent{}, new(sync.Map), schema.NamingStrategy{}))(t)
	key := must.Get(new(model.Registry).Of(s))(t).Key()
	parents := []parent{{}, {ID: 7}, {Children: []child{{ParentID: 102}, {ParentID: 7}}}}
	rows := must.Get(model.RowsOf(reflect.ValueOf(parents), s))(t)

	l := ledger{saved: []saved{{s, reflect.ValueOf(parents)}}}
	for _, i := range []int{0, 2} {
		l.record(key, rows.At(i))
		key.Set(rows.At(i), sqltype.ID(100+i))
	}
	must.Equal(t, l.Rows(key), map[uintptr]bool{rows.At(0).Identity(): true, rows.At(2).Identity(): true})

	l.markWritten(reflect.ValueOf(parents[:2]))
	l.undoUnwritten(s)
	must.Equal(t, parents, []parent{{ID: 100}, {ID: 7}, {Children: []child{{}, {ParentID: 7}}}})
	l.undoAll()
	must.Equal(t, parents[:2], []parent{{}, {ID: 7}})
}
