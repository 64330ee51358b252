package placement

import "fmt"

// VitessEntry holds a Vitess. Once the handover has finished, it stays in the home database's record for good.
const VitessEntry = "vitess"

// FormatOf returns the format of an entry. That of VitessEntry keeps the releases from starting that do not know of it.
func FormatOf(name string) int {
	if name == VitessEntry {
		return Format + 1
	}
	return Format
}

// KeyspaceIDColumn is in each table of claims from the start of a handover, which makes that the table of a lookup vindex.
const KeyspaceIDColumn = "keyspace_id"

// The stages of a handover to Vitess.
const (
	// Prepared is the stage in which routers and vtgate both write.
	Prepared = "prepared"
	// Finished is the stage in which only Vitess uses the shards.
	Finished = "finished"
)

// A Vitess says that the cluster is being handed to Vitess, or has been.
type Vitess struct {
	// Keyspace is that of the shards, and HomeKeyspace that of the home database.
	Keyspace     string `json:"keyspace"`
	HomeKeyspace string `json:"home_keyspace"`
	// Account is the MySQL user name, without a host, that the tablets log in with.
	Account string `json:"account"`
	Stage   string `json:"stage"`
}

// Vitess returns the entry, or the zero value if there is none.
func (e Entries) Vitess() (Vitess, error) {
	if e[VitessEntry] == "" {
		return Vitess{}, nil
	}
	v, err := Decode[Vitess](e[VitessEntry])
	if err == nil && v.Stage != Prepared && v.Stage != Finished {
		err = fmt.Errorf("its handover to Vitess is at the stage %q, which this release does not know: upgrade gormflake", v.Stage)
	}
	return v, err
}

// Refuse returns the refusal of a change that the VSchema would not follow, such as "rename the table users". It is nil if there is no handover.
func (v Vitess) Refuse(change string) error {
	switch v.Stage {
	case "":
		return nil
	case Finished:
		return fmt.Errorf("%w: cannot %s: the shards belong to Vitess now, as the keyspace %s", ErrCannotEnforce, change, v.Keyspace)
	}
	return fmt.Errorf("%w: cannot %s while the cluster is being handed to Vitess, which would not learn of it. Do it in Vitess after gormflake vitess finish. "+
		"Or stop the tablets, run gormflake vitess prepare --undo, make the change, and prepare again", ErrCannotEnforce, change)
}
