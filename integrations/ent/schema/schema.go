// Package schema describes the tables to ent.
package schema

import (
	"entgo.io/ent"
	"entgo.io/ent/schema/edge"
	"entgo.io/ent/schema/field"

	"github.com/gormflake/gormflake/sqltype"
)

var bigint = map[string]string{"mysql": "bigint", "postgres": "bigint"}

// User is placed by its own ID.
type User struct{ ent.Schema }

// Fields implements ent.Interface.
func (User) Fields() []ent.Field {
	return []ent.Field{field.Other("id", sqltype.ID(0)).SchemaType(bigint), field.String("email").Unique()}
}

// Edges implements ent.Interface.
func (User) Edges() []ent.Edge { return []ent.Edge{edge.To("posts", Post.Type)} }

// Post lives with its user.
type Post struct{ ent.Schema }

// Fields implements ent.Interface.
func (Post) Fields() []ent.Field {
	return []ent.Field{
		field.Other("id", sqltype.ID(0)).SchemaType(bigint),
		field.Other("user_id", sqltype.ID(0)).SchemaType(bigint).Immutable(),
		field.String("title"),
	}
}

// Edges implements ent.Interface.
func (Post) Edges() []ent.Edge {
	return []ent.Edge{edge.From("user", User.Type).Ref("posts").Field("user_id").Unique().Required().Immutable()}
}
