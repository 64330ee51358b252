package engine

// AddHints has the log note more than the shard key of the tables that have no unique key. It leaves out the columns of foreign
// keys, which MySQL's cascades change without a trigger.
func (s *Schema) AddHints() {
	for _, t := range s.Tables {
		if t.Unique || t.Key == nil {
			continue
		}
		var referring []string
		for _, k := range s.ForeignKeys {
			if k.Child == t.Name {
				referring = append(referring, k.Columns...)
			}
		}
		s.Log.AddHints(t.Number, referring)
	}
}
