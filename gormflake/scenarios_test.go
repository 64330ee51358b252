package gormflake_test

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

const wholeFamily = "{'Name':'%s','Company':{'Name':'%[1]s inc'},'Passport':{'Name':'p'},'Pets':[{'Name':'cat'},{'Name':'dog'}],'Tags':[{'Name':'%[1]s tag'}]}"

var (
	byName    = []clause.Column{{Name: "name"}}
	updateAge = clause.OnConflict{Columns: byName, DoUpdates: clause.AssignmentColumns([]string{"age"})}
	doNothing = clause.OnConflict{DoNothing: true}
)

func (w world) insertIgnore() clause.Expression {
	switch {
	case w.server.IsMySQL():
		return clause.Insert{Modifier: "IGNORE"}
	case w.server == testdb.Postgres:
		return doNothing
	}
	return clause.Insert{Modifier: "OR IGNORE"}
}

// mapsStored checks that each map holds the ID of the row with its name.
func (w world) mapsStored(err error, key string, maps ...map[string]any) {
	w.Helper()
	must.OK(w, err)
	for _, m := range maps {
		must.Equal(w, len(m), 2)
		must.Equal(w, testdb.Column[string](w, w.pool, fmt.Sprint("SELECT name FROM users WHERE id = ", m[key])), []string{m["name"].(string)})
	}
}

var scenarios = map[string]func(w world){
	"every shape": func(w world) {
		isSnowflake(w, idAt(w.create(w.user("{'Name':'a'}"))))
		for _, shape := range []string{"[]User", "[]*User", "[2]User"} {
			w.create(w.make(shape, "[{'Name':'%s 1'},{'Name':'%[1]s 2'}]", shape))
		}
		byValue := reflect.ValueOf(w.users("[{'Name':'v'}]")).Elem().Interface()
		w.create(byValue)
		w.rows("users", 8)
	},
	"set IDs are kept": func(w world) {
		users := w.create(w.users("[{'Name':'a'},{'ID':5,'Name':'b'},{'Name':'c'}]"))
		must.Equal(w, idAt(users, 1), 5)
		must.True(w, idAt(users, 0) < idAt(users, 2), "the batch is out of order")
	},
	"every association": func(w world) {
		w.create(w.user(wholeFamily, "a"))
		w.create(w.users("[%s,%s]", fmt.Sprintf(wholeFamily, "b"), fmt.Sprintf(wholeFamily, "c")))
		w.rows("pets", 6)
	},
	"CreateInBatches, Save, FirstOrCreate and SkipHooks": func(w world) {
		batches, saved, slice := w.users("[{'Name':'a'},{'Name':'b'},{'Name':'c'}]"), w.user(wholeFamily, "d"), w.users("[{'Name':'e'},{'Name':'f'}]")
		w.stored(batches, w.db.CreateInBatches(batches, 2).Error)
		for range 2 {
			w.stored(saved, w.db.Save(saved).Error)
			w.stored(slice, w.db.Save(slice).Error)
			first := w.user("{}")
			w.stored(first, w.db.FirstOrCreate(first, w.user("{'Name':'g'}")).Error)
		}
		unhooked := w.user(wholeFamily, "h")
		w.stored(unhooked, w.db.Session(&gorm.Session{SkipHooks: true, FullSaveAssociations: true, CreateBatchSize: 1}).Create(unhooked).Error)
		w.rows("users", 8)
	},
	"Append and Replace": func(w world) {
		u := w.create(w.user("{'Name':'a'}"))
		pet, tags := w.make("Pet", "{'Name':'cat'}"), w.make("[]*Tag", "[{'Name':'x'},{'Name':'y'}]")
		w.stored(u, w.db.Model(u).Association("Pets").Append(pet))
		must.Equal(w, idAt(pet), idAt(u, "Pets", 0))
		w.stored(u, w.db.Model(u).Association("Tags").Replace(tags))
		w.stored(u, w.db.Model(u).Association("Company").Replace(w.make("Company", "{'Name':'c'}")))
		w.stored(u, w.db.Model(u).Association("Passport").Replace(w.make("Passport", "{'Name':'p'}")))
		w.rows("user_tags", 2)
	},
	"Append of a saved row": func(w world) {
		u := w.create(w.user("{'Name':'a'}"))
		for association, row := range map[string]any{"Pets": w.make("Pet", "{'Name':'cat'}"), "Tags": w.make("Tag", "{'Name':'x'}")} {
			must.OK(w, w.db.Create(row).Error)
			id := idAt(row)
			w.stored(u, w.db.Model(u).Association(association).Append(row))
			must.Equal(w, []int64{idAt(row), idAt(u, association, 0)}, []int64{id, id})
			w.rows(strings.ToLower(association), 1)
		}
	},
	"two parents share a new row": func(w world) {
		for _, full := range []bool{false, true} {
			users := w.users("[{'Name':'a %v','Tags':[{'Name':'%[1]v'}],'Company':{'Name':'%[1]v'}},{'Name':'b %[1]v'}]", full)
			at(users, 1, "Tags").Set(at(users, 0, "Tags"))
			at(users, 1, "Company").Set(at(users, 0, "Company"))
			w.stored(users, w.db.Session(&gorm.Session{FullSaveAssociations: full}).Create(users).Error)
		}
		w.rows("tags", 2)
		w.rows("companies", 2)
		w.rows("user_tags", 4)
	},
	"associations meet uniquely named rows": func(w world) {
		w.create(w.user("{'Name':'a','Tags':[{'Name':'old'}],'Company':{'Name':'old'}}"))
		w.create(w.users("[{'Name':'b','Tags':[{'Name':'new'},{'Name':'old'}],'Company':{'Name':'old'}},{'Name':'c','Tags':[{'Name':'new'}]}]"))
		w.rows("tags", 2)
		w.rows("companies", 1)
	},
	"upsert on another column": func(w world) {
		id := idAt(w.create(w.user("{'Name':'a'}")))
		for i, conflict := range []clause.Expression{
			updateAge, doNothing, w.insertIgnore(), clause.OnConflict{Columns: byName, UpdateAll: true}, clause.OnConflict{Columns: byName, DoNothing: true},
		} {
			must.Equal(w, idAt(w.create(w.user("{'Name':'a','Age':%d,'Pets':[{'Name':'cat'}]}", i), conflict)), id)
			must.Equal(w, idAt(w.create(w.users("[{'Name':'before %d'},{'Name':'a','Pets':[{'Name':'dog'}]},{'Name':'after %[1]d'}]", i), conflict), 1), id)
			must.Equal(w, idAt(w.create(w.user("{'ID':7,'Name':'a'}"), conflict)), id)
		}
		w.rows("users", 11)
	},
	"upsert whose counts cancel out": func(w world) { // on MySQL, 2 for the changed row and 0 for the other
		w.create(w.users("[{'Name':'a'},{'Name':'b'}]"))
		w.create(w.users("[{'Name':'a','Age':1},{'Name':'b'}]"), updateAge)
	},
	"large upsert": func(w world) {
		var rows []string
		for i := range 450 {
			rows = append(rows, fmt.Sprintf("{'Name':'%d'}", i))
		}
		first, second := w.users("[%s]", strings.Join(rows, ",")), w.users("[%s]", strings.Join(rows, ","))
		must.OK(w, w.db.Create(first).Error)
		must.OK(w, w.db.Clauses(doNothing).Create(second).Error)
		must.Equal(w, second, first)
	},
	"DoNothing counts its rows": func(w world) {
		w.create(w.user("{'Name':'b'}"))
		users := w.users("[{'Name':'a'},{'Name':'b'},{'Name':'c'}]")
		result := w.db.Clauses(doNothing).Create(users)
		w.stored(users, result.Error)
		must.Equal(w, result.RowsAffected, 2)
	},
	"failed Create, then Save and First": func(w world) {
		id := idAt(w.create(w.user("{'Name':'a','Age':1}")))
		u := w.user("{'Name':'a','Age':2}")
		must.Fail(w, w.try(u))
		w.untouched(u)
		must.Fail(w, w.db.Save(u).Error)
		must.OK(w, w.db.Where("name = ?", "a").First(u).Error)
		must.Equal(w, []int64{idAt(u), at(u, "Age").Int()}, []int64{id, 1})
	},
	"failed Create inside a transaction": func(w world) {
		w.create(w.user("{'Name':'b'}"))
		users := w.users("[{'Name':'a'},{'Name':'b'}]")
		must.Fail(w, w.db.Transaction(func(tx *gorm.DB) error { return tx.Create(users).Error }))
		w.untouched(users)
	},
	"failed child": func(w world) {
		u := w.user("{'Name':'a','Company':{'Name':'c'},'Passport':{'Name':'p'},'Pets':[{'Name':'bad'}]}")
		must.Fail(w, w.try(u))
		must.Equal(w, idAt(u, "Pets", 0), 0)
		if w.transacts() {
			w.untouched(u)
		}
		at(u, "Pets", 0, "Name").SetString("good")
		w.stored(u, w.db.Save(u).Error)
		w.rows("users", 1)
		w.rows("passports", 1)
	},
	"failed child of an update": func(w world) {
		id := idAt(w.create(w.user("{'Name':'a'}")))
		u := w.user("{'ID':%d,'Name':'a','Passport':{'Name':'p'},'Pets':[{'Name':'bad'}]}", id)
		must.Fail(w, w.db.Save(u).Error)
		must.Equal(w, []bool{idAt(u) == id, idAt(u, "Passport") == 0}, []bool{true, w.transacts()})
	},
	"failed later batch": func(w world) {
		const text = "[{'Name':'a','Pets':[{'Name':'cat'}]},{'Name':'b'},{'Name':'a'}]"
		users := w.users(text)
		must.Fail(w, w.db.CreateInBatches(users, 2).Error)
		if !w.transacts() {
			w.stored(at(users, 0).Addr().Interface(), nil)
			must.Equal(w, idAt(users, 2), 0)
			return
		}
		w.untouched(users)

		flat := w.db.Session(&gorm.Session{DisableNestedTransaction: true})
		must.Fail(w, flat.CreateInBatches(users, 2).Error)
		w.untouched(users)
		must.Fail(w, flat.Transaction(func(tx *gorm.DB) error { // here the first batch is not rolled back at once
			other := w.users(text)
			err := tx.CreateInBatches(other, 2).Error
			isSnowflake(w, idAt(other, 0))
			return err
		}))

		// The application's own batches stand when it commits them.
		kept := w.users("[{'Name':'x'}]")
		w.stored(kept, w.db.Transaction(func(tx *gorm.DB) error {
			must.OK(w, tx.CreateInBatches(kept, 2).Error)
			must.Fail(w, tx.CreateInBatches(users, 2).Error)
			return nil
		}))
		w.untouched(users)
	},
	"DryRun and ToSQL": func(w world) {
		u := w.user(wholeFamily, "a")
		text := w.db.ToSQL(func(tx *gorm.DB) *gorm.DB { return tx.Create(u) })
		must.True(w, regexp.MustCompile(`VALUES \(\d{18,},.a.,0,\d{18,}\)`).MatchString(text), "no IDs in %s", text)
		must.OK(w, w.db.Session(&gorm.Session{DryRun: true}).Create(u).Error)
		w.untouched(u)
		m := map[string]any{"name": "a"}
		must.OK(w, w.model().Session(&gorm.Session{DryRun: true}).Create(m).Error)
		must.Equal(w, m, map[string]any{"name": "a"})
		w.rows("users", 0)
	},
	"Select": func(w world) {
		shared := append(make([]string, 0, 4), "Name")
		u := w.user("{'Name':'a','Age':9}")
		w.stored(u, w.db.Select(shared).Create(u).Error)
		must.Equal(w, shared[:2], []string{"Name", ""})
		u = w.user("{'Name':'b','Pets':[{'Name':'cat'}]}")
		w.stored(u, w.db.Select("Name", "Pets", "Pets.Name", "Pets.UserID").Create(u).Error)
		must.Equal(w, testdb.Value[int](w, w.pool, "SELECT COUNT(age) FROM users"), 0)
	},
	"Omit of the key": func(w world) {
		u := w.user(wholeFamily, "a")
		for _, name := range []string{"ID", "id", "users.id"} {
			must.Fail(w, w.db.Omit(name).Create(u).Error, "users.id", "Omit")
		}
		w.untouched(u)
		w.rows("companies", 0)
	},
	"maps": func(w world) {
		one, pointed, own, zero := map[string]any{"name": "a"}, map[string]any{"name": "b"}, map[string]any{"id": 5, "name": "c"}, map[string]any{"ID": 0, "name": "d"}
		w.mapsStored(w.model().Create(one).Error, "id", one)
		w.mapsStored(w.model().Create(&pointed).Error, "id", pointed)
		w.mapsStored(w.model().Create(own).Error, "id", own)
		w.mapsStored(w.model().Create(zero).Error, "ID", zero)
		must.Equal[any](w, own["id"], 5)

		slice, other := []map[string]any{{"name": "e"}, {"id": 6, "name": "f"}}, []map[string]any{{"name": "g"}, {"name": "a"}}
		w.mapsStored(w.model().Create(slice).Error, "id", slice...)
		w.mapsStored(w.model().Clauses(doNothing).Create(&other).Error, "id", other...)
		must.Equal(w, []int{len(other), slice[1]["id"].(int)}, []int{2, 6})

		failed := map[string]any{"name": "a"}
		must.Fail(w, w.model().Create(failed).Error)
		must.Equal(w, failed, map[string]any{"name": "a"})
	},
	"map with Table alone": func(w world) {
		m := map[string]any{"name": "a"}
		err := w.db.Table("users").Create(m).Error
		must.Equal(w, fmt.Sprint(m["@id"]), fmt.Sprint(m["id"]))
		delete(m, "@id")
		w.mapsStored(err, "id", m)
	},
	"what is not a row": func(w world) {
		must.Be(w, w.db.Create(reflect.ValueOf(w.user("{}")).Elem().Interface()).Error, gorm.ErrInvalidValue, "by value")
		must.Be(w, w.model().Create(&Note{}).Error, gorm.ErrInvalidData, "Note", "User")
		must.Be(w, w.model().Create([]any{w.user("{}")}).Error, gorm.ErrInvalidData)
		must.Be(w, w.model().Create(map[string]any(nil)).Error, gorm.ErrInvalidData, "nil")
		must.Be(w, w.db.Create(w.make("[]*User", "[{},null]")).Error, gorm.ErrInvalidData, "row 1")
		must.Be(w, w.db.Clauses(updateAge).Create(w.users("[]")).Error, gorm.ErrEmptySlice)
		w.rows("users", 0)
	},
}
