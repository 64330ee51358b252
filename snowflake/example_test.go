package snowflake_test

import (
	"fmt"
	"log"
	"time"

	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

func ExampleGenerator_NextIn() {
	g, err := snowflake.New(7)
	if err != nil {
		log.Fatal(err)
	}
	user, _ := g.Next()
	order, _ := g.NextIn(shard.Slot(user))
	fmt.Println(order > user, order%128 == user%128, g.Layout().Decode(order).Node)
	// Output: true true 7
}

func ExampleLayout_Decode() {
	parts := snowflake.Twitter().Decode(1541815603606036480)
	fmt.Println(parts.Time.Format(time.RFC3339Nano), parts.Node, parts.Sequence)
	// Output: 2022-06-28T16:07:40.105Z 378 0
}

func ExampleLayout_ComposeNode() {
	l := snowflake.Default()
	l.NodeParts = []snowflake.NodePart{{Name: "business", Bits: 4}, {Name: "machine", Bits: 6}}
	fmt.Println(l.ComposeNode(2, 9))
	// Output: 137 <nil>
}
