package state

import (
	"context"
	"errors"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/scan"
)

// Fill restores a snapshot's entries into the table. They are those that [Table.Convert] visits.
func (t *Table) Fill(ctx context.Context, from Source, scratch string) error {
	f := &filler{t: t, from: from, resumeCollector: func() {}}
	defer func() { f.resumeCollector() }()
	if err := t.Convert(ctx, from, scratch, f.add); err != nil {
		return err
	}
	err := f.flush()
	t.credit = 0
	return err
}

// A filler gathers entries of one state, so that their cache misses in the index overlap.
type filler struct {
	t       *Table
	state   *weirpb.State
	column  column
	pending []pendingEntry
	bytes   []byte
	entry   entries.Entry
	sized   bool

	from            Source
	resumeCollector func()
}

type pendingEntry struct {
	id              slot
	key, sub, value []byte
	expires         int64
}

func (f *filler) add(e *scan.Live) error {
	if e.State != f.state || len(f.pending) == MaxRun || len(f.bytes) > chunkBytes {
		if err := f.flush(); err != nil {
			return err
		}
		if f.state == nil {
			f.resumeCollector = f.t.pauseCollector(f.from)
		}
		f.state, f.column = e.State, f.t.column(e.State.Name)
		f.sizeIndex(e.Address.Group)
	}
	key := e.Address.Key
	if len(key) > MaxKeyBytes || keygroup.Of(key) != e.Address.Group {
		return f.column.declared().restoreError(key[:min(len(key), 32)], errors.New("the stored key is malformed"))
	}
	f.pending = append(f.pending, pendingEntry{f.t.rows.identify(key), f.keep(key), f.keep(e.Address.Sub), f.keep(e.Value), e.Expires})
	return nil
}

func (f *filler) keep(b []byte) []byte {
	f.bytes = append(f.bytes, b...)
	return f.bytes[len(f.bytes)-len(b):]
}

// sizeIndex grows the index once, to about its final size. Keys are spread evenly over the groups, so the
// number in the first eighth of the groups predicts the total.
func (f *filler) sizeIndex(group uint16) {
	done, all := int(group)-f.t.groups.Start, f.t.groups.End-f.t.groups.Start
	if !f.sized && done > all/8 {
		f.sized = true
		f.t.rows.reserve(f.t.rows.count * (all - done) / done * 9 / 10)
	}
}

func (f *filler) flush() error {
	r, sum := &f.t.rows, uint64(0)
	r.reserve(len(f.pending))
	for i := range f.pending {
		// A search for a new key often runs on into the next cache line.
		home := r.home(f.pending[i].id)
		sum += r.slots[home].word + r.slots[(home+3)&uint(len(r.slots)-1)].word
	}
	f.t.touched += sum
	for i := range f.pending {
		p := &f.pending[i]
		f.entry.Value, f.entry.Expires = p.value, p.expires
		if err := f.column.restore(r.find(p.id, r.home(p.id), p.key), p.sub, &f.entry); err != nil {
			return f.column.declared().restoreError(p.key, err)
		}
	}
	f.pending, f.bytes = f.pending[:0], f.bytes[:0]
	return nil
}
