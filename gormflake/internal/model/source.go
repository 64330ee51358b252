package model

import (
	"cmp"
	"context"
	"encoding"
	"errors"
	"fmt"
	"reflect"

	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/keygen"
)

// A Source is a key strategy other than snowflakes. It has one of its two fields.
type Source struct {
	Number keygen.Source
	Text   keygen.TextSource
}

// BuiltIn returns the sources that need no registering.
func BuiltIn() map[string]*Source {
	return map[string]*Source{"uuid": {Text: keygen.UUIDv7}, "uuid7": {Text: keygen.UUIDv7}, "uuid4": {Text: keygen.UUIDv4}, "objectid": {Text: keygen.ObjectID}}
}

// fieldFor returns the field that a tag describes.
func fieldFor(f *schema.Field, t tag, sources map[string]*Source) (*Field, error) {
	if t.shard && !t.auto {
		return shardKeyField(f)
	}
	if t.source == "" {
		return newField(f)
	}
	source := sources[t.source]
	switch {
	case source == nil:
		return nil, fmt.Errorf("there is no source %q: register it with gormflake.WithSource", t.source)
	case source.Text != nil && t.shard:
		return nil, fmt.Errorf("the source %s gives text, which has no slot, so it cannot be a shard key", t.source)
	case source.Text != nil:
		if f.IndirectFieldType.Kind() != reflect.String && !reflect.PointerTo(f.IndirectFieldType).Implements(textUnmarshaler) || f.IndirectFieldType == idType || f.IndirectFieldType == nullIDType {
			return nil, fmt.Errorf("a %v cannot hold the text of the source %s: use a string, or a type such as uuid.UUID", f.FieldType, t.source)
		}
		return &Field{Field: f, Source: source}, nil
	}
	if stepped, ok := source.Number.(interface{ Step() int64 }); ok && t.shard && stepped.Step()%2 == 0 {
		return nil, fmt.Errorf("the source %s has the even step %d, so a server's IDs miss half of the slots or more, and it cannot be a shard key: use an odd step", t.source, stepped.Step())
	}
	field, err := newField(f)
	if err == nil {
		field.Source = source
	}
	return field, err
}

var textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()

// SetFromSource writes the next ID of the field's source.
func (f *Field) SetFromSource(ctx context.Context, row Row) error {
	if f.Source.Text == nil {
		id, err := f.Source.Number.Next(ctx)
		if err == nil && id <= 0 {
			err = fmt.Errorf("the source gave %d, and an ID is positive", id)
		}
		if err == nil {
			f.Set(row, id)
		}
		return err
	}
	text, err := f.Source.Text(ctx)
	value := reflect.New(f.IndirectFieldType)
	switch {
	case err != nil || text == "":
		return cmp.Or(err, errors.New("the source gave an empty ID"))
	case f.IsText():
		value.Elem().SetString(text)
	default:
		if err := value.Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text)); err != nil {
			return err
		}
	}
	f.Assign(row, value.Elem())
	return nil
}
