package cdc

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/weirstream/weir/stream"
)

// A batch is full at either of these.
const (
	batchChanges = 1024
	batchBytes   = 1 << 20
)

// mark says where a change comes from: a place in the log, or else a key of the copy.
type mark struct {
	place place
	// key is also set for a change in the log while the first copy is not complete.
	key key
}

func (m mark) inLog() bool { return m.place.LSN != 0 }

// mark returns the mark of the record that ends at the position.
func (p Position) mark() mark {
	if p.Copied {
		return mark{place: p.Log}
	}
	return mark{key: p.LastKey}
}

// locate gives the same text for a record on every attempt.
func (s *source) locate(m mark) string {
	if m.inLog() {
		return fmt.Sprintf("%s@%s", s.table.Slot, m.place)
	}
	return fmt.Sprintf("%s@row%.200s", s.table.Slot, m.key)
}

// batch is changes on their way to the job.
type batch[T any] struct {
	changes []stream.Change[T]
	marks   []mark
	// rejects stand in for the changes with the same marks, which could not be decoded.
	rejects map[mark]stream.Reject
	// bytes is how much the server has sent for the batch.
	bytes int
}

func (b *batch[T]) full() bool { return len(b.changes) >= batchChanges || b.bytes >= batchBytes }

// add decodes a row, or for a deletion its key.
func (b *batch[T]) add(d *rowDecoder, m mark, values [][]byte, deleted bool) {
	b.changes, b.marks = append(b.changes, stream.Change[T]{Deleted: deleted}), append(b.marks, m)
	if err := d.decode(values, deleted, reflect.ValueOf(&b.changes[len(b.changes)-1].Row).Elem()); err != nil {
		b.reject(d, values, err)
	}
}

// reject gives up the change that was added last.
func (b *batch[T]) reject(d *rowDecoder, values [][]byte, reason error) {
	row := map[string]*string{}
	for i, binding := range d.bindings {
		row[binding.column.Name] = nil
		if values[i] != nil {
			row[binding.column.Name] = new(string(values[i]))
		}
	}
	data, _ := json.Marshal(row) // Strings cannot fail.
	if b.rejects == nil {
		b.rejects = map[mark]stream.Reject{}
	}
	b.rejects[b.marks[len(b.marks)-1]] = stream.Reject{Reason: reason.Error(), Data: data}
}

// retain keeps the changes whose flag is set.
func (b *batch[T]) retain(flags []bool) {
	kept := 0
	for i, keep := range flags {
		if keep {
			b.changes[kept], b.marks[kept] = b.changes[i], b.marks[i]
			kept++
		}
	}
	b.changes, b.marks = b.changes[:kept], b.marks[:kept]
}

func (b *batch[T]) reset() { *b = batch[T]{changes: b.changes[:0], marks: b.marks[:0]} }

// emitter hands batches to the job, and knows the position that they have led to.
type emitter[T any] struct {
	out   *stream.Output[stream.Change[T], Position]
	at    Position
	watch *watch
}

// after returns the position that follows a change.
func (e *emitter[T]) after(m mark) Position {
	at := e.at
	at.Table = e.watch.layout.Load().stamp
	if m.inLog() {
		at.Log = m.place
	} else {
		at.LastKey = m.key
	}
	return at
}

func (e *emitter[T]) emit(b *batch[T]) error {
	from := 0
	for i := 0; len(b.rejects) > 0 && i < len(b.marks); i++ {
		reject, found := b.rejects[b.marks[i]]
		if !found {
			continue
		}
		if err := e.emitRun(b.changes[from:i], b.marks[from:i]); err != nil {
			return err
		}
		reject.Position, e.at, from = e.watch.locate(b.marks[i]), e.after(b.marks[i]), i+1
		if err := e.out.Reject(reject, e.at); err != nil {
			return err
		}
	}
	return e.emitRun(b.changes[from:], b.marks[from:])
}

func (e *emitter[T]) emitRun(changes []stream.Change[T], marks []mark) error {
	if len(changes) == 0 {
		return nil
	}
	if err := e.out.EmitAll(changes, func(i int) Position { return e.after(marks[i]) }); err != nil {
		return err
	}
	e.at = e.after(marks[len(marks)-1])
	return nil
}

// advance moves the position to a place in the log, unless it is that far already.
func (e *emitter[T]) advance(to place) error {
	if !to.after(e.at.Log) {
		return nil
	}
	e.at = e.after(mark{place: to})
	return e.out.Advance(e.at)
}

// endCopy notes that every row has been copied.
func (e *emitter[T]) endCopy() error {
	e.at.Copied = true
	e.at = e.after(mark{})
	return e.out.Advance(e.at)
}
