package cdc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// relation is the table as it was at some place in the log, which may be before it was altered.
type relation struct {
	decoder *rowDecoder
	// columns has the index in the log's rows of each of the decoder's bindings. key has indexes of those bindings.
	columns, key []int
	// before and after are room for the values of a change.
	before, after [][]byte
}

// relationOf matches the fields to the columns of the log. The server describes
// those again after each ALTER TABLE, so this is the first chance to notice one.
func (s *session) relationOf(ctx context.Context, described *pglogrepl.RelationMessage) (*relation, error) {
	l, err := s.watch.check(ctx)
	if err != nil {
		return nil, err
	}
	r := &relation{}
	var bindings []binding
	for _, b := range l.bindings {
		i := indexOf(described, l.stamp.column(b.facts.Number))
		const identifies = 1 // a flag of a column
		switch {
		case b.field.Key && (i < 0 || described.Columns[i].Flags&identifies == 0):
			return nil, link.Fatal(errors.New("the log has changes from a time when the replica identity left out the primary key: " + startOver))
		case i >= 0:
			bindings, r.columns = append(bindings, b), append(r.columns, i)
			continue
		}
		err := s.stopUnlessSkipped(fmt.Sprint("before-column/", b.facts.Number), fmt.Sprintf(
			"the log has changes from before column %q was added. To leave field %s empty in those, skip this. Otherwise %s", b.column.Name, b.field.Name, startOver))
		if err != nil {
			return nil, err
		}
	}
	for _, i := range l.key {
		r.key = append(r.key, slices.IndexFunc(bindings, func(b binding) bool { return b.facts == l.bindings[i].facts }))
	}
	r.decoder, r.before, r.after = newRowDecoder(bindings), make([][]byte, len(bindings)), make([][]byte, len(bindings))
	return r, nil
}

// indexOf returns -1 if the log's rows do not have the column.
func indexOf(described *pglogrepl.RelationMessage, column columnStamp) int {
	named := func(name string) int {
		return slices.IndexFunc(described.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == name })
	}
	if i := named(column.Name); i >= 0 {
		return i
	}
	return named(column.FormerName)
}

// values puts the text of each binding into dst, and returns nil if there is no row.
// The log leaves out a large value that an update did not change. It is taken from the old row, or else reported as missing.
func (r *relation) values(dst [][]byte, row *pglogrepl.TupleData, old [][]byte) (_ [][]byte, missing error) {
	if row == nil {
		return nil, nil
	}
	for i, index := range r.columns {
		column := row.Columns[index]
		dst[i] = column.Data
		switch {
		case column.DataType != pglogrepl.TupleDataTypeToast:
		case old != nil && old[i] != nil:
			dst[i] = old[i]
		default:
			missing = fmt.Errorf("the log lacks the large value of column %q, because the table's replica identity was not full at the time",
				r.decoder.bindings[i].column.Name)
		}
	}
	return dst, missing
}

func (r *relation) sameKey(a, b [][]byte) bool {
	return !slices.ContainsFunc(r.key, func(i int) bool { return !bytes.Equal(a[i], b[i]) })
}
