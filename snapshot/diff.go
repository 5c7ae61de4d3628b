package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"slices"

	"github.com/weirstream/weir/internal/codec"
)

// Change is one entry that two snapshots disagree on.
type Change struct {
	// Change is "added", "removed" or "changed".
	Change string `json:"change"`
	Address
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
}

// Diff yields the changes from one snapshot to another, in the states that a selector names in either of them.
// It ignores differences of backend, parallelism and expiry time. A value whose schema has changed counts as
// unchanged if a restore would convert the old value to the new one.
func Diff(ctx context.Context, before, after *Reader, selector string) iter.Seq2[Change, error] {
	return stream(func(emit func(Change) error) error {
		olds, unknownBefore := before.views(selector)
		news, unknownAfter := after.views(selector)
		if unknownBefore != nil && unknownAfter != nil {
			return unknownAfter
		}
		for _, pair := range pairUp(olds, news) {
			if err := pair.diff(ctx, emit); err != nil {
				return err
			}
		}
		return nil
	})
}

// A pair is one state in two snapshots. Either side may be nil.
type pair struct {
	before, after *view
	// conversion is nil if the values have no schemas, or cannot be converted whole.
	conversion *codec.Conversion
}

// pairUp matches the states whose entries have the same addresses.
func pairUp(olds, news []*view) (pairs []pair) {
	same := func(a, b *codec.Schema) bool { return a == b || a != nil && b != nil && codec.SameKey(a, b) }
	for _, old := range olds {
		p := pair{before: old}
		if i := slices.IndexFunc(news, func(v *view) bool {
			return v.name == old.name && v.Kind == old.Kind && same(old.key, v.key) && same(old.mapKey, v.mapKey)
		}); i >= 0 {
			p.after, news = news[i], slices.Delete(slices.Clone(news), i, i+1)
			if old.value != nil && p.after.value != nil {
				if c, err := codec.NewConversion(old.value, p.after.value); err == nil && len(c.Removed()) == 0 {
					p.conversion = c
				}
			}
		}
		pairs = append(pairs, p)
	}
	for _, added := range news {
		pairs = append(pairs, pair{after: added})
	}
	return pairs
}

// A side steps through the items of one half of a pair.
type side struct {
	*view
	next func() (*item, error, bool)
	at   *item // nil at the end
	err  error
}

func (v *view) side(ctx context.Context) (s *side, stop func()) {
	if v == nil {
		return &side{}, func() {}
	}
	s = &side{view: v}
	s.next, stop = iter.Pull2(v.items(ctx, allGroups))
	s.advance()
	return s, stop
}

func (s *side) advance() { s.at, s.err, _ = s.next() }

// take decodes the current item, and moves to the next.
func (s *side) take() Entry {
	e, err := s.entry(s.at)
	s.err = err
	if err == nil {
		s.advance()
	}
	return e
}

func (p pair) diff(ctx context.Context, emit func(Change) error) error {
	a, stopA := p.before.side(ctx)
	defer stopA()
	b, stopB := p.after.side(ctx)
	defer stopB()
	for a.err == nil && b.err == nil && (a.at != nil || b.at != nil) {
		var c Change
		switch {
		case b.at == nil || a.at != nil && a.at.compare(b.at) < 0:
			e := a.take()
			c = Change{Change: "removed", Address: e.Address, Before: e.Value}
		case a.at == nil || a.at.compare(b.at) > 0:
			e := b.take()
			c = Change{Change: "added", Address: e.Address, After: e.Value}
		case p.sameValue(a.at.value, b.at.value):
			a.advance()
			b.advance()
			continue
		default:
			old, e := a.take(), b.take()
			c = Change{"changed", e.Address, old.Value, e.Value}
		}
		if a.err == nil && b.err == nil {
			if err := emit(c); err != nil {
				return err
			}
		}
	}
	return cmp.Or(a.err, b.err)
}

func (p pair) sameValue(before, after []byte) bool {
	if p.before.ValueSchema == p.after.ValueSchema {
		return bytes.Equal(before, after)
	}
	if p.conversion == nil {
		return false
	}
	converted, err := p.conversion.Append(nil, before)
	return err == nil && bytes.Equal(converted, after)
}
