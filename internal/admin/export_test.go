package admin

// The tests wait for silent sessions to end.
func init() { silenceLimit = IdleLimit }
