package state

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/state/entries"
)

// ErrCannotFollow is what an error of [Table.CheckFollow] matches.
var ErrCannotFollow = errors.New("only a stopped job's state can be converted")

// CheckFollow says whether a table that is restored from one checkpoint of a job, and then given the changes of
// the later ones, ends up as a restore of the last would leave it.
//
// It does unless an entry's fate depends on the moment of the restore. A new TTL counts from that moment. And a
// TTL that grows, or whose clock goes back, would keep entries that the running job has since seen expire.
func (t *Table) CheckFollow(from Source) error {
	if from.rewindsTTL() {
		return fmt.Errorf("time is rewound for state with a TTL, so %w", ErrCannotFollow)
	}
	for _, stored := range t.kept(from) {
		d := t.column(stored.Name).declared()
		sameClock := (d.ttl == 0) == (stored.TtlMicros == 0) && d.TtlByEventTime == stored.TtlByEventTime
		if !sameClock || d.ttl > stored.TtlMicros {
			return fmt.Errorf("the TTL of state %q is added, removed, longer or on another clock, so %w", d.Name, ErrCannotFollow)
		}
	}
	return nil
}

// ApplyChanges takes a table that holds the state of checkpoint since to that of the next one, from. It converts
// the changes as a restore would, and makes them as a handler would, so the table's own next checkpoint saves
// them. No key may be selected. After an error the table is of no more use.
//
// The table must have passed [Table.CheckFollow], and its clock must stand at math.MinInt64: a follower goes by
// the times in the checkpoints alone.
func (t *Table) ApplyChanges(ctx context.Context, since uint64, from Source) error {
	conversions := map[string]*conversion{}
	for _, stored := range t.kept(from) {
		c, err := newConversion(stored, t.column(stored.Name).declared())
		if err != nil {
			return err
		}
		conversions[stored.Name] = c
	}
	t.resumeClocks(from)
	for _, part := range t.overlapping(from) {
		if part.Changes == nil || part.Changes.Since != since {
			return fmt.Errorf("the job has not kept its changes since checkpoint %d", since)
		}
		t.position = max(t.position, part.NextPosition)
		paths, err := from.Copies.FetchAll(ctx, part.Changes.Files)
		if err != nil {
			return err
		}
		for i, path := range paths {
			if err := t.applyFile(ctx, part.Changes.Files[i], path, conversions); err != nil {
				return err
			}
		}
	}
	for _, c := range t.columns {
		if timer, ok := c.(*Timer); ok {
			timer.Next() // The first call sorts the queue, which takes too long to leave until the table is needed.
		}
	}
	return nil
}

// applyFile applies those entries of a file that belong to the table's groups and have a conversion.
func (t *Table) applyFile(ctx context.Context, file *weirpb.File, path string, conversions map[string]*conversion) error {
	local, err := os.Open(path)
	if err != nil {
		return err
	}
	defer local.Close()
	reader := entries.NewReader(local, file.Name)
	for count := 1; ; count++ {
		e, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		address, ok := entries.ParseAddress(e.Key)
		if !ok {
			return &checkpoint.DamageError{Name: file.Name, Reason: fmt.Sprintf("has the malformed key %q", e.Key)}
		}
		if c := conversions[string(address.State)]; c != nil && t.groups.Contains(address.Group) {
			if err := t.applyEntry(c, address, *e); err != nil {
				return c.restoreError(address.Key, err)
			}
		}
		if count%MaxRun == 0 {
			t.Maintain()
			if err := ctx.Err(); err != nil {
				return err
			}
		}
	}
}

func (t *Table) applyEntry(c *conversion, address entries.Address, e entries.Entry) (err error) {
	if e.Op == entries.Put {
		// An entry that has expired is written all the same, since it replaces an older one that may not have.
		e.Expires = c.expires(e.Expires, address.Group)
		e.Value, err = c.convert(e.Value)
		if err != nil {
			return err
		}
	}
	t.row = t.rows.of(address.Key)
	err = t.column(c.Name).change(address.Sub, e)
	t.row = noRow
	return err
}

func (v *values[C]) change(_ []byte, e entries.Entry) error {
	if e.Op != entries.Put {
		v.clear(v.t.row)
		return nil
	}
	var value C
	if err := v.decode(e.Value, &value); err != nil {
		return err
	}
	v.set(value)
	if v.ttl != 0 {
		*v.expires.own(v.t.row) = e.Expires
	}
	return nil
}

// change ignores an element's position. The elements come in order, and the table numbers them anew.
func (l *lists[C]) change(_ []byte, e entries.Entry) error {
	switch e.Op {
	case entries.Clear:
		l.clear()
		return nil
	case entries.Delete:
		return errors.New("a single element of a list is deleted")
	}
	var value C
	if err := l.decode(e.Value, &value); err != nil {
		return err
	}
	l.append(value)
	if l.ttl != 0 {
		expires := l.own(l.t.row).val.expires
		expires[len(expires)-1] = e.Expires
	}
	return nil
}

func (m *maps[C]) change(sub []byte, e entries.Entry) error {
	if e.Op == entries.Clear {
		m.clear()
		return nil
	}
	k, err := m.storedKey(sub)
	if err != nil {
		return err
	}
	if e.Op == entries.Delete {
		m.delete(k)
		return nil
	}
	var value C
	if err := m.decode(e.Value, &value); err != nil {
		return err
	}
	m.assign(k, value, e.Expires)
	return nil
}

func (m *Timer) change(_ []byte, e entries.Entry) error {
	if e.Op != entries.Put {
		m.Clear()
		return nil
	}
	at, n := binary.Varint(e.Value)
	if n <= 0 {
		return errors.New("a stored timer has no time")
	}
	m.Set(at)
	return nil
}
