// Package status says where an application's databases stand, from AUTO_INCREMENT to a cluster, and what comes next.
// Read does the I/O and changes nothing. Advise decides, and does no I/O.
package status

import (
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/reshard"
)

// A State is what the databases have said. None of its text has a control character.
type State struct {
	Dialect db.Dialect `json:"dialect"`
	// Databases has the home first, then the shards by their lowest slots, and then the targets of a move.
	Databases []Database `json:"databases"`
	// Empty is true if the home has no table, and Leases if it has the one that the plugin makes when it starts.
	Empty  bool `json:"empty"`
	Leases bool `json:"leases"`

	// Migration has the home's counted keys. On PostgreSQL those are only the narrow ones.
	Migration migrations.Status `json:"migration"`
	// KeysHidden says why the account cannot tell who assigns the IDs, or is "".
	KeysHidden string `json:"keys_hidden,omitempty"`

	// Generation is 0 if there is no placement record.
	Generation int      `json:"generation"`
	Sharded    []string `json:"sharded_tables,omitempty"`
	// NotOn describes the unique indexes and the broadcast tables that are still being turned on.
	NotOn     []string  `json:"not_on_yet,omitempty"`
	Processes []Process `json:"processes,omitempty"`

	// Vitess is the zero value unless the cluster has been prepared for it.
	Vitess placement.Vitess `json:"vitess,omitzero"`

	Move *Move `json:"move,omitempty"`
	// Retired are the databases that still have their old tables.
	Retired []string `json:"retired,omitempty"`
	// Unread has what could not be read, with the cause. Refusal is why the steps of a move would not run.
	Unread  []string `json:"unread,omitempty"`
	Refusal string   `json:"refusal,omitempty"`
}

// Health is the worst that is known of a database.
type Health string

// The kinds of health.
const (
	OK       Health = "ok"
	NotGiven Health = "no address"
	Down     Health = "down"
	Silent   Health = "silent"
	// Failing is for any other error, such as a wrong password.
	Failing Health = "failing"
	// Wrong is a database that is not the one which its name says.
	Wrong Health = "wrong database"
	// Copy is one that has been renamed, or is from another moment than the home.
	Copy     Health = "renamed or restored"
	Reloaded Health = "loaded from a dump"
	ReadOnly Health = "read-only"
	Changing Health = "schema changing"
	// Behind is a shard whose record has missed a cut-over.
	Behind Health = "behind"
)

// A Database is the home, a shard, or the target of a move.
type Database struct {
	Name   string `json:"name"`
	Target bool   `json:"target,omitempty"`
	Slots  int    `json:"slots"`
	// Bytes is the catalogue's estimate for all its tables.
	Bytes  int64  `json:"bytes"`
	Health Health `json:"health"`
	Cause  string `json:"cause,omitempty"`
	// InDoubt has the IDs of the transactions that their writers have left prepared here.
	InDoubt []string `json:"in_doubt,omitempty"`
}

// A Process stands for all those that say the same of themselves.
type Process struct {
	presence.Process
	Running bool          `json:"running"`
	Seen    time.Duration `json:"seen_ns_ago"`
	// Refused are the statements of its rehearsal that several databases would refuse.
	Refused []presence.Refusal `json:"refused,omitempty"`
}

// A Move is one that is under way.
type Move struct {
	reshard.MoveStatus
	Running bool `json:"running"`
}

// IsSplit reports whether rows are in any database but the home.
func (s State) IsSplit() bool { return s.Generation > 0 && s.Databases[0].Slots < allSlots }

// clean replaces the control characters in all text that comes from a database. Package presence has done so for the processes.
func (s *State) clean() {
	texts := []*string{&s.KeysHidden, &s.Refusal, &s.Vitess.Keyspace, &s.Vitess.HomeKeyspace, &s.Vitess.Account}
	m := &s.Migration
	lists := [][]string{s.Sharded, s.NotOn, s.Retired, s.Unread, m.Copying, m.AbsentForeignKeys, m.OutdatedTriggers}
	if s.Move != nil {
		lists, texts = append(lists, s.Move.From, s.Move.To, s.Move.Dropped), append(texts, (*string)(&s.Move.Stage))
	}
	for i := range s.Databases {
		texts = append(texts, &s.Databases[i].Name, &s.Databases[i].Cause)
	}
	for i := range m.Keys {
		texts = append(texts, &m.Keys[i].Table, &m.Keys[i].Column, &m.Keys[i].Type, (*string)(&m.Keys[i].Next))
	}
	for i := range m.Orphans {
		texts = append(texts, &m.Orphans[i].Table, &m.Orphans[i].ForeignKey, &m.Orphans[i].Query)
	}
	for _, list := range lists {
		for i := range list {
			texts = append(texts, &list[i])
		}
	}
	for _, text := range texts {
		*text = shell.Printable(strings.Join(strings.Fields(*text), " ")) // a driver's error can have several lines
	}
}
