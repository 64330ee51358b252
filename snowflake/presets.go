package snowflake

import "time"

// Default returns Twitter's 41/10/12 split with an epoch of 2025-01-01, which lasts until 2094. The
// node is a datacenter of 5 bits and a worker of 5.
func Default() Layout {
	l := Twitter()
	l.Epoch = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	return l
}

// JavaScript returns a layout of 53 bits, whose IDs stay exact as JavaScript numbers and in a float64. It is for
// clients that cannot be changed to take IDs as strings. It has 128 nodes where Default has 1,024, and a node
// issues 32,000 IDs a second where it would issue 4 million. It is Shardable, and lasts until 2094.
func JavaScript() Layout {
	return Layout{
		Epoch: Default().Epoch, Tick: 4 * time.Millisecond,
		TimeBits: 39, NodeBits: 7, SequenceBits: 7,
		NodeParts: []NodePart{{"worker", 7}},
	}
}

// Twitter returns the layout of Twitter's Snowflake, which is also the default of bwmarrin/snowflake.
func Twitter() Layout {
	return Layout{
		Epoch: time.UnixMilli(1288834974657).UTC(), Tick: time.Millisecond,
		TimeBits: 41, NodeBits: 10, SequenceBits: 12,
		NodeParts: []NodePart{{"datacenter", 5}, {"worker", 5}},
	}
}

// Discord returns the layout of Discord's IDs. The node is a worker of 5 bits and a process of 5.
func Discord() Layout {
	return Layout{
		Epoch: time.UnixMilli(1420070400000).UTC(), Tick: time.Millisecond,
		TimeBits: 42, NodeBits: 10, SequenceBits: 12,
		NodeParts: []NodePart{{"worker", 5}, {"process", 5}},
	}
}

// Sonyflake returns the default layout of sony/sonyflake. Its lowest bits are the machine number, so
// it is not Shardable.
func Sonyflake() Layout {
	return Layout{
		Epoch: time.Date(2014, time.September, 1, 0, 0, 0, 0, time.UTC), Tick: 10 * time.Millisecond,
		TimeBits: 39, NodeBits: 16, SequenceBits: 8, SequenceAboveNode: true,
		NodeParts: []NodePart{{"machine", 16}},
	}
}

// Baidu returns the default layout of Baidu's UidGenerator. It ran out on 2024-11-20, so it decodes
// old IDs; to generate, give it a later Epoch.
func Baidu() Layout {
	return Layout{
		Epoch: time.UnixMilli(1463673600000).UTC(), Tick: time.Second,
		TimeBits: 28, NodeBits: 22, SequenceBits: 13,
		NodeParts: []NodePart{{"worker", 22}},
	}
}
