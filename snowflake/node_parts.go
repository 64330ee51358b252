package snowflake

import "fmt"

// A NodePart is a named run of bits within the node field, such as a datacenter or a line of business.
type NodePart struct {
	Name string
	Bits int
}

// ComposeNode returns the node that has these values for the layout's NodeParts, in their order.
func (l Layout) ComposeNode(values ...int64) (int64, error) {
	if err := l.checkNodeParts(); err != nil {
		return 0, err
	}
	if len(values) != len(l.NodeParts) {
		return 0, fmt.Errorf("snowflake: got %d values for the %d node parts %v", len(values), len(l.NodeParts), l.NodeParts)
	}
	var node int64
	for i, part := range l.NodeParts {
		if highest := int64(1)<<part.Bits - 1; values[i] < 0 || values[i] > highest {
			return 0, fmt.Errorf("snowflake: %s %d is out of range: its %d bits hold 0 to %d", part.Name, values[i], part.Bits, highest)
		}
		node = node<<part.Bits | values[i]
	}
	return node, nil
}

// SplitNode is the inverse of ComposeNode.
func (l Layout) SplitNode(node int64) ([]int64, error) {
	if err := l.checkNodeParts(); err != nil {
		return nil, err
	}
	if err := l.checkNode(node); err != nil {
		return nil, err
	}
	values := make([]int64, len(l.NodeParts))
	shift := l.NodeBits
	for i, part := range l.NodeParts {
		shift -= part.Bits
		values[i] = node >> shift & (1<<part.Bits - 1)
	}
	return values, nil
}

func (l Layout) checkNode(node int64) error {
	if node < 0 || node > l.maxNode() {
		return fmt.Errorf("snowflake: node %d is out of range: %d node bits hold 0 to %d", node, l.NodeBits, l.maxNode())
	}
	return nil
}

func (l Layout) checkNodeParts() error {
	if err := l.Validate(); err != nil {
		return err
	}
	total := 0
	for _, part := range l.NodeParts {
		if part.Bits < 1 || part.Bits > l.NodeBits {
			return fmt.Errorf("snowflake: node part %q has %d bits: it must have from 1 to the node's %d", part.Name, part.Bits, l.NodeBits)
		}
		total += part.Bits
	}
	if total != l.NodeBits {
		return fmt.Errorf("snowflake: the node parts %v have %d bits, but the node has %d", l.NodeParts, total, l.NodeBits)
	}
	return nil
}
