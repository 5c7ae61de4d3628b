package snapshot

import (
	"cmp"
	"io"
	"iter"

	"github.com/weirstream/weir/format"
)

// flushBytes is how much text WriteLines gathers before it writes.
const flushBytes = 64 << 10

// WriteLines writes each value as a line of JSON. If the sequence ends with an error, the lines before it are still written.
func WriteLines[T any](w io.Writer, values iter.Seq2[T, error]) error {
	encode, err := format.JSON[T](format.KeepHTML()).NewEncoder()
	if err != nil {
		return err
	}
	var text []byte
	flush := func() error {
		_, err := w.Write(text)
		text = text[:0]
		return err
	}
	current := new(T) // One variable serves all values, so that none of them is moved to the heap.
	for value, err := range values {
		var longer []byte
		if err == nil {
			*current = value
			longer, err = encode(text, current)
		}
		if err != nil {
			return cmp.Or(flush(), err)
		}
		text = append(longer, '\n')
		if len(text) >= flushBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}
