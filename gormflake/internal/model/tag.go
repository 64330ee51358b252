package model

import (
	"fmt"
	"reflect"
	"strings"

	"gorm.io/gorm/schema"
)

const tagName = "gormflake"

// A tag is a parsed gormflake:"..." struct tag.
type tag struct {
	skip, auto, shard bool
	unique, perShard  bool
	broadcast         bool
	source            string
}

func parseTag(text string) (tag, error) {
	var t tag
	if strings.TrimSpace(text) == "-" {
		return tag{skip: true}, nil
	}
	for option := range strings.SplitSeq(text, ",") {
		option = strings.TrimSpace(option)
		switch option {
		case "auto":
			t.auto = true
		case "shard":
			t.shard = true
		case "unique":
			t.unique = true
		case "unique=shard":
			t.perShard = true
		case "broadcast":
			t.broadcast = true
		default:
			if name, ok := strings.CutPrefix(option, "source="); ok && name != "" && t.source == "" {
				t.source = name
				continue
			}
			return tag{}, fmt.Errorf(`unknown option %q in the tag gormflake:%q: use "auto", "shard", "unique", "unique=shard", "broadcast" and one "source=NAME", or "-" alone`, option, text)
		}
	}
	if t.unique && t.perShard {
		return tag{}, fmt.Errorf(`the tag gormflake:%q has both "unique" and "unique=shard", which gives that up`, text)
	}
	if t.source != "" && !t.auto {
		return tag{}, fmt.Errorf(`the tag gormflake:%q has a source, and needs "auto" too`, text)
	}
	return t, nil
}

// tagOf returns a field's tag. A primary key without one takes that of the nearest struct that embeds
// it, which is the only way to tag the ID of gorm.Model.
func tagOf(s *schema.Schema, f *schema.Field) (tag, error) {
	text, found := f.Tag.Lookup(tagName)
	if !found && f.PrimaryKey {
		owner := s.ModelType
		for _, name := range f.BindNames[:len(f.BindNames)-1] {
			embedded, _ := owner.FieldByName(name)
			if outer, ok := embedded.Tag.Lookup(tagName); ok {
				text, found = outer, true
			}
			owner = indirect(embedded.Type)
		}
	}
	if !found {
		return tag{}, nil
	}
	return parseTag(text)
}

// checkUnusedTags refuses a tag that could have no effect: on an unexported field, or on an embedded
// struct that has no primary key.
func checkUnusedTags(s *schema.Schema) error {
	for i := range s.ModelType.NumField() {
		field := s.ModelType.Field(i)
		text, ok := field.Tag.Lookup(tagName)
		if !ok || text == "-" {
			continue
		}
		used := false
		for _, f := range s.Fields {
			used = used || f.BindNames[0] == field.Name && (len(f.BindNames) == 1 || f.PrimaryKey)
		}
		if !used {
			return fmt.Errorf("gormflake: %s.%s has the tag gormflake:%q, but is neither an exported field nor a struct with the primary key", s.Name, field.Name, text)
		}
	}
	return nil
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
