package codec

import "cmp"

// Direct is the result of [Route] for values that need no migration function.
const Direct = -1

// Route decides how values stored under one schema reach the next: directly, or
// through the migration function that takes one of olds. It returns that one's
// index or [Direct], and the conversion to its schema.
//
// The closest schema wins: the one that loses the fewest fields, counting those
// within a lost field too, then the one with the fewest changes, then the direct
// way. If none fits, the error says why the direct way does not.
func Route(stored, next *Schema, olds []*Schema) (via int, c *Conversion, err error) {
	via = Direct
	c, err = NewConversion(stored, next)
	for i, old := range olds {
		if other, misfit := NewConversion(stored, old); misfit == nil && (c == nil || other.closerThan(c)) {
			via, c, err = i, other, nil
		}
	}
	return via, c, err
}

func (c *Conversion) closerThan(o *Conversion) bool {
	return cmp.Or(cmp.Compare(c.loss.parts, o.loss.parts), cmp.Compare(len(c.changes), len(o.changes))) < 0
}
