package snapshot

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/scan"
)

// editKeyed applies the patches of an operator's keyed states to each of its subtasks in turn. A patch is sorted by
// key group, so each subtask goes on reading where the one before it stopped.
func (a *application) editKeyed(ctx context.Context, patches []*patch, subtasks []*weirpb.OperatorSnapshot, filePrefix string) error {
	slices.SortFunc(patches, func(p, q *patch) int {
		return bytes.Compare(entries.StatePrefix(p.state.Name), entries.StatePrefix(q.state.Name))
	})
	var cursors []*patchCursor
	for _, p := range patches {
		c := &patchCursor{patch: p}
		cursors = append(cursors, c)
		if p.path == "" {
			continue
		}
		f, err := os.Open(p.path)
		if err != nil {
			return err
		}
		defer f.Close()
		c.reader = entries.NewReader(f, p.tally.State)
		if err := c.advance(); err != nil {
			return err
		}
	}
	for i, saved := range subtasks {
		if saved.Keyed == nil && len(patches) > 0 {
			return damaged(a.reader.manifest, fmt.Errorf("lacks the keyed state of operator %q", saved.Operator))
		} else if saved.Keyed == nil {
			continue
		}
		saved.Keyed.Changes = nil
		m := &merger{keyed: saved.Keyed, now: a.now.UnixMicro(), all: cursors, pending: cursors}
		if err := a.editSubtask(ctx, m, saved, fmt.Sprint(filePrefix, "-", i)); err != nil {
			return err
		}
	}
	return nil
}

func (a *application) editSubtask(ctx context.Context, m *merger, saved *weirpb.OperatorSnapshot, name string) error {
	if !a.standsAlone && !slices.ContainsFunc(m.all, func(c *patchCursor) bool { return c.Empties || m.owns(c) }) {
		return nil
	}
	merge := func(write func(*entries.Entry) error) error {
		m.write = write
		if err := a.reader.drain(ctx, saved, m.takeStored); err != nil {
			return err
		}
		return m.applyBefore(endOfKeys)
	}
	if a.to == nil {
		return merge(func(*entries.Entry) error { return nil })
	}
	files, err := a.reader.storeEntries(ctx, a.to, name, merge)
	saved.Keyed.Format, saved.Keyed.Files = weirpb.KeyedSnapshot_ENTRIES, files
	for _, f := range files {
		a.uploadedBytes += f.GetSize()
	}
	return err
}

// endOfKeys sorts after every address.
var endOfKeys = []byte{0xff}

// A patchCursor steps through the entry file of a patch.
type patchCursor struct {
	*patch
	reader *entries.Reader
	// at is nil at the end.
	at      *entries.Entry
	address entries.Address
}

func (c *patchCursor) advance() (err error) {
	c.at, err = c.reader.Next()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return err
	}
	address, ok := entries.ParseAddress(c.at.Key)
	if !ok || c.state.Kind == weirpb.State_LIST && c.at.Op == entries.Put && len(address.Sub) != 8 {
		return &checkpoint.DamageError{Name: c.Entries.GetName(), Reason: "has a malformed key"}
	}
	c.address = address
	return nil
}

// A merger merges the stored entries of one subtask with the changes for its key groups. Both come in order of key.
type merger struct {
	keyed *weirpb.KeyedSnapshot
	now   int64
	write func(*entries.Entry) error
	// all has a cursor for each patch. pending leaves out the first ones, which have no more changes for this subtask.
	all, pending []*patchCursor

	// state is that of the last stored entry, and patch is its patch or nil.
	state *weirpb.State
	patch *patch
	// cleared is the address of the last key that a change has cleared.
	cleared []byte
	// element is the address of the last stored element of a list.
	element []byte
}

// owns reports whether a cursor is at a change for this subtask.
func (m *merger) owns(c *patchCursor) bool {
	return c.at != nil && uint32(c.address.Group) < m.keyed.Groups.GetEnd()
}

// next returns the cursor that is at the subtask's next change, or nil.
func (m *merger) next() *patchCursor {
	for ; len(m.pending) > 0; m.pending = m.pending[1:] {
		if m.owns(m.pending[0]) {
			return m.pending[0]
		}
	}
	return nil
}

// takeStored applies the changes up to a stored entry, and then keeps, replaces or removes the entry.
func (m *merger) takeStored(live *scan.Live) error {
	if live.State != m.state {
		m.state, m.patch = live.State, nil
		if i := slices.IndexFunc(m.all, func(c *patchCursor) bool { return c.state == live.State }); i >= 0 {
			m.patch = m.all[i].patch
		}
	}
	stored := live.Entry
	if m.patch != nil && m.state.Kind == weirpb.State_LIST {
		stored.Key = m.renumber(live)
	}
	if err := m.applyBefore(stored.Key); err != nil {
		return err
	}
	switch c := m.next(); {
	case c != nil && bytes.Equal(c.at.Key, stored.Key):
		if c.at.Op == entries.Delete {
			c.tally.Removed++
		} else if !bytes.Equal(c.at.Value, stored.Value) {
			c.tally.Changed++
		}
		return m.apply(c)
	case m.patch != nil && (m.patch.Empties || m.cleared != nil && bytes.HasPrefix(stored.Key, m.cleared)):
		m.patch.tally.Removed++
		return nil
	}
	return m.write(&stored)
}

// renumber returns the address of a stored element with its index as its position, as the elements of a patch have.
func (m *merger) renumber(live *scan.Live) []byte {
	list, index := live.Key[:len(live.Key)-len(live.Address.Sub)], uint64(0)
	if last, same := bytes.CutPrefix(m.element, list); same {
		index = binary.BigEndian.Uint64(last) + 1
	}
	m.element = binary.BigEndian.AppendUint64(append(m.element[:0], list...), index)
	return m.element
}

// applyBefore applies the changes that sort before a stored entry's key. A clear of that very key is among them.
func (m *merger) applyBefore(key []byte) error {
	for c := m.next(); c != nil; c = m.next() {
		if order := bytes.Compare(c.at.Key, key); order > 0 || order == 0 && c.at.Op != entries.Clear {
			break
		}
		if c.at.Op == entries.Put {
			c.tally.Added++
		}
		if err := m.apply(c); err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) apply(c *patchCursor) error {
	switch c.at.Op {
	case entries.Clear:
		m.cleared = append(m.cleared[:0], c.at.Key...)
	case entries.Put:
		if c.state.Kind == weirpb.State_LIST {
			m.keyed.NextPosition = max(m.keyed.NextPosition, binary.BigEndian.Uint64(c.address.Sub)+1)
		}
		if c.at.Expires == entries.Never {
			c.at.Expires = m.freshExpiry(c.state, c.address.Group)
		}
		if entries.Expired(m.keyed, c.state, c.address.Group, c.at.Expires) {
			break
		}
		if err := m.write(c.at); err != nil {
			return err
		}
	}
	return c.advance()
}

// freshExpiry returns when an entry that is written now expires.
func (m *merger) freshExpiry(state *weirpb.State, group uint16) int64 {
	now := max(m.now, m.keyed.WallMicros)
	if state.TtlByEventTime {
		now = entries.WatermarkOf(m.keyed.Watermarks, group)
	}
	if state.TtlMicros == 0 || now == math.MinInt64 { // Before event time has begun, there is nothing to count from.
		return entries.Never
	}
	return min(now, entries.Never-state.TtlMicros) + state.TtlMicros
}
