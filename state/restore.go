package state

import (
	"context"
	"fmt"
	"math"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/scan"
)

// Resume is the first step of a restore. It takes over a snapshot's clocks and list position, but not its
// entries.
//
// If one old subtask had exactly the table's groups, and its entries need no conversion, Resume returns that
// subtask's snapshot. The backend may then reuse its files.
func (t *Table) Resume(from Source) (unchanged *weirpb.KeyedSnapshot, err error) {
	if len(t.kept(from)) > 0 && from.Operator.KeySchema != "" {
		if err := plan.CheckKey("the key", from.Operator.KeySchema, t.keySchema.String()); err != nil {
			return nil, err
		}
	}
	for _, s := range t.overlapping(from) {
		t.position = max(t.position, s.NextPosition)
		if entries.GroupsOf(s.Groups) == t.groups && t.keepsEntriesOf(from) && !from.rewindsTTL() {
			unchanged = s
		}
	}
	t.frozenPosition = t.position
	t.resumeClocks(from)
	return unchanged, nil
}

// resumeClocks takes over a snapshot's watermarks and wall time.
func (t *Table) resumeClocks(from Source) {
	t.restored, t.highestRestored = nil, math.MinInt64
	covered := t.groups.Start
	for _, s := range t.overlapping(from) {
		if from.RewindTo == nil {
			t.wall = max(t.wall, s.WallMicros)
		}
		for _, mark := range s.Watermarks {
			if groups := entries.GroupsOf(mark.Groups).Intersect(t.groups); groups.End > covered {
				t.restoreWatermark(covered, groups.Start, math.MinInt64)
				t.restoreWatermark(groups.Start, groups.End, from.Watermark(mark.Micros))
				covered = groups.End
			}
		}
	}
	t.restoreWatermark(covered, t.groups.End, math.MinInt64)
}

func (t *Table) restoreWatermark(start, end int, micros int64) {
	if start < end {
		t.restored = extendWatermarks(t.restored, start, end, micros)
		t.highestRestored = max(t.highestRestored, micros)
	}
}

// overlapping returns the parts that have some of the table's groups, in order.
func (t *Table) overlapping(from Source) (parts []*weirpb.KeyedSnapshot) {
	for _, s := range from.Snapshots {
		if entries.GroupsOf(s.GetGroups()).Overlaps(t.groups) {
			parts = append(parts, s)
		}
	}
	slices.SortFunc(parts, func(a, b *weirpb.KeyedSnapshot) int { return int(a.Groups.Start) - int(b.Groups.Start) })
	return parts
}

func (t *Table) column(name string) column {
	for _, c := range t.columns {
		if c.declared().Name == name {
			return c
		}
	}
	return nil
}

// kept returns the stored states that the table takes over.
func (t *Table) kept(from Source) (states []*weirpb.State) {
	for _, s := range from.Operator.GetStates() {
		if plan.InBackend(s.Kind) && t.column(s.Name) != nil && !slices.Contains(from.Dropped, s.Name) {
			states = append(states, s)
		}
	}
	return states
}

// keepsEntriesOf reports whether the table takes over every keyed state just as it is stored.
func (t *Table) keepsEntriesOf(from Source) bool {
	kept := t.kept(from)
	for _, s := range kept {
		if d := t.column(s.Name).declared(); d.Kind != s.Kind || !codec.SameSchema(d.ValueSchema, s.ValueSchema) ||
			!codec.SameSchema(d.MapKeySchema, s.MapKeySchema) || d.ttl != s.TtlMicros || d.TtlByEventTime != s.TtlByEventTime {
			return false
		}
	}
	return !slices.ContainsFunc(from.Operator.GetStates(), func(s *weirpb.State) bool { return plan.InBackend(s.Kind) && !slices.Contains(kept, s) })
}

// Convert visits the live entries that a snapshot has for the table's groups and states, converted to the
// declared schemas and TTLs. The entries of each old subtask come in order of key.
func (t *Table) Convert(ctx context.Context, from Source, scratch string, visit func(*scan.Live) error) error {
	q := scan.Query{States: t.kept(from), Groups: t.groups, Copies: from.Copies, Scratch: scratch, Puts: from.Puts}
	conversions := map[*weirpb.State]*conversion{}
	for _, stored := range q.States {
		c, err := newConversion(stored, t.column(stored.Name).declared())
		if err != nil {
			return err
		}
		c.rewinds, conversions[stored] = from.RewindTo != nil, c
	}
	var c *conversion
	for _, q.Snapshot = range t.overlapping(from) {
		for e, err := range scan.Read(ctx, q) {
			if err != nil {
				return err
			}
			if from.Loaded != nil {
				from.Loaded.Add(int64(len(e.Address.Key) + len(e.Value)))
			}
			if c == nil || c.stored != e.State {
				c = conversions[e.State]
			}
			if err := c.apply(e, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *declaration) restoreError(key []byte, err error) error {
	return fmt.Errorf("restore state %q, key %s: %w", d.Name, d.t.showKey(key), err)
}

func (t *Table) showKey(key []byte) []byte {
	if shown, err := t.keySchema.AppendKeyJSON(nil, key); err == nil {
		return shown
	}
	return fmt.Appendf(nil, "%q", key)
}

// A conversion brings the entries of a stored state up to its declaration.
type conversion struct {
	*declaration
	stored *weirpb.State
	value  func(dst, src []byte) ([]byte, error)
	buf    []byte
	// rewinds says that the wall clock may have been ahead when an entry was written.
	rewinds bool
}

func newConversion(stored *weirpb.State, d *declaration) (c *conversion, err error) {
	if err := plan.CheckState(stored, d.State); err != nil {
		return nil, fmt.Errorf("state %q: %w", d.Name, err)
	}
	c = &conversion{declaration: d, stored: stored}
	if d.converter != nil {
		c.value, err = d.converter(stored)
	}
	return c, err
}

func (c *conversion) apply(e *scan.Live, visit func(*scan.Live) error) (err error) {
	if e.Expires != entries.Never && !c.stored.TtlByEventTime && e.Expires <= c.t.WallTime() {
		return nil // It expired after the snapshot was taken.
	}
	e.Expires = c.expires(e.Expires, e.Address.Group)
	if c.rewinds && c.ttl != 0 && !c.TtlByEventTime {
		e.Expires = min(e.Expires, later(c.t.WallTime(), c.ttl))
	}
	e.Value, err = c.convert(e.Value)
	if err != nil {
		return c.restoreError(e.Address.Key, err)
	}
	return visit(e)
}

// A ConversionError says that a stored value cannot be turned into its declared type.
type ConversionError struct{ error }

func (e ConversionError) Unwrap() error { return e.error }

// convert returns a stored value in the declared schema. The result is valid until the next call.
func (c *conversion) convert(stored []byte) (_ []byte, err error) {
	if c.value == nil {
		return stored, nil
	}
	c.buf, err = c.value(c.buf[:0], stored)
	if err != nil {
		return nil, ConversionError{err}
	}
	return c.buf, nil
}

// expires counts the declared TTL from the entry's last write if that is known, and otherwise from now.
func (c *conversion) expires(stored int64, group uint16) int64 {
	switch {
	case c.ttl == 0, c.stored.TtlMicros == 0 && c.sparesOld:
		return entries.Never
	case c.stored.TtlMicros != 0 && c.stored.TtlByEventTime == c.TtlByEventTime:
		if stored == entries.Never {
			return stored
		}
		return later(stored-c.stored.TtlMicros, c.ttl)
	case !c.TtlByEventTime:
		return later(c.t.WallTime(), c.ttl)
	}
	if now := entries.WatermarkOf(c.t.restored, group); now != math.MinInt64 {
		return later(now, c.ttl)
	}
	return entries.Never // Event time has not begun, so there is nothing to count from.
}
