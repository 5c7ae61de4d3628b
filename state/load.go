package state

import (
	"context"
	"errors"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/scan"
)

// Fill puts all that [Table.Convert] visits in the table.
func (t *Table) Fill(ctx context.Context, from Source, scratch string) error {
	l := &loader{t: t}
	if err := t.Convert(ctx, from, scratch, l.add); err != nil {
		return err
	}
	err := l.flush()
	t.credit = 0
	return err
}

// A loader gathers entries of one state, so that their cache misses in the index overlap.
type loader struct {
	t       *Table
	state   *weirpb.State
	column  column
	pending []pendingEntry
	bytes   []byte
	entry   entries.Entry
	sized   bool
}

type pendingEntry struct {
	id              slot
	key, sub, value []byte
	expires         int64
}

func (l *loader) add(e *scan.Live) error {
	if e.State != l.state || len(l.pending) == MaxRun || len(l.bytes) > chunkBytes {
		if err := l.flush(); err != nil {
			return err
		}
		l.state, l.column = e.State, l.t.column(e.State.Name)
		l.sizeIndex(e.Address.Group)
	}
	key := e.Address.Key
	if len(key) > MaxKeyBytes || keygroup.Of(key) != e.Address.Group {
		return l.column.declared().restoreError(key[:min(len(key), 32)], errors.New("the stored key is malformed"))
	}
	l.pending = append(l.pending, pendingEntry{l.t.rows.identify(key), l.keep(key), l.keep(e.Address.Sub), l.keep(e.Value), e.Expires})
	return nil
}

func (l *loader) keep(b []byte) []byte {
	l.bytes = append(l.bytes, b...)
	return l.bytes[len(l.bytes)-len(b):]
}

// sizeIndex spares the index most of its growing. Keys are spread evenly over
// the groups, so those of the first eighth say about how many there are.
func (l *loader) sizeIndex(group uint16) {
	done, all := int(group)-l.t.groups.Start, l.t.groups.End-l.t.groups.Start
	if !l.sized && done > all/8 {
		l.sized = true
		l.t.rows.reserve(l.t.rows.count * (all - done) / done * 9 / 10)
	}
}

func (l *loader) flush() error {
	r, sum := &l.t.rows, uint64(0)
	r.reserve(len(l.pending))
	for i := range l.pending {
		sum += r.slots[r.home(l.pending[i].id)].word
	}
	l.t.touched += sum
	for i := range l.pending {
		p := &l.pending[i]
		l.entry.Value, l.entry.Expires = p.value, p.expires
		if err := l.column.restore(r.find(p.id, r.home(p.id), p.key), p.sub, &l.entry); err != nil {
			return l.column.declared().restoreError(p.key, err)
		}
	}
	l.pending, l.bytes = l.pending[:0], l.bytes[:0]
	return nil
}
