package snowflake

// SetSalt lets a test compare the IDs of two generators. It must come before the first ID.
func (g *Generator) SetSalt(salt int64) { g.salt = salt }
