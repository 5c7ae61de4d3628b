package snapshot

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/entries"
)

// An element of a list that has no index is sorted by its line plus unindexed, which is above every index.
const unindexed = 1 << 62

// A draftItem is an item of operator state that a draft puts.
type draftItem struct {
	*weirpb.Patch_Item
	line int64
	// place orders the items of a state that has no keys.
	place uint64
}

// put encodes an entry, which was read from a line. It is the inverse of [view.entry].
func (d *Draft) put(ctx context.Context, p *draftPatch, e *Entry, line int64) (err error) {
	if err := p.checkMembers(e); err != nil {
		return err
	}
	d.puts++
	d.key = d.key[:0]
	if schema := p.keySchema(); schema != nil {
		d.key, err = schema.ParseKeyJSON(d.key, e.Key)
		if err != nil {
			return err
		}
	}
	d.entry.Value, err = p.parseValue(d.entry.Value[:0], e.Value)
	if err != nil {
		return err
	}
	if !plan.InBackend(p.Kind) {
		return p.putItem(e, d.key, d.entry.Value, line)
	}
	d.entry.Key, d.entry.Expires = p.sortKey(d.entry.Key[:0], d.key), entries.Never
	withoutSub := len(d.entry.Key)
	switch p.Kind {
	case weirpb.State_MAP:
		d.entry.Key, err = p.mapKey.ParseKeyJSON(d.entry.Key, e.MapKey)
		if err != nil {
			return fmt.Errorf("map_key: %w", err)
		}
	case weirpb.State_LIST:
		d.entry.Key = binary.BigEndian.AppendUint64(d.entry.Key, placeOf(e, line))
	}
	if size := max(len(d.key), len(d.entry.Key)-withoutSub); size > state.MaxKeyBytes {
		return fmt.Errorf("a key of %d bytes is over the limit of %d", size, state.MaxKeyBytes)
	}
	if e.Expires != "" {
		d.entry.Expires, err = parseMicros(e.Expires)
		if err != nil {
			return fmt.Errorf("expires: %w", err)
		}
	}
	return d.sorter.Add(ctx, &d.entry, line)
}

func placeOf(e *Entry, line int64) uint64 {
	if e.Index == nil {
		return unindexed + uint64(line)
	}
	return uint64(*e.Index)
}

// checkMembers refuses an entry that lacks a member which the state needs, or has one that would be lost.
func (v *view) checkMembers(e *Entry) error {
	splits, list := v.Kind == weirpb.State_SPLITS, v.Kind == weirpb.State_OPERATOR_LIST
	hasKeys, isMap := !v.positional(), v.Kind == weirpb.State_MAP
	for _, member := range [...]struct {
		name                     string
		present, allowed, needed bool
	}{
		{"key", len(e.Key) > 0, hasKeys, hasKeys},
		{"map_key", len(e.MapKey) > 0, isMap, isMap},
		{"value", len(e.Value) > 0, true, true},
		{"index", e.Index != nil, !hasKeys || splits || v.Kind == weirpb.State_LIST, false},
		{"subtask", e.Subtask != nil, !hasKeys, false},
		{"expires", e.Expires != "", v.TtlMicros != 0, false},
		{"finished", e.Finished, splits, false},
		{"latest", e.Latest != "", splits || list, false},
		{"lane", e.Lane != nil, list, false},
	} {
		switch {
		case member.present && !member.allowed:
			return fmt.Errorf("its entries have no %q", member.name)
		case !member.present && member.needed:
			return fmt.Errorf("its entries need a %q", member.name)
		}
	}
	if e.Index != nil && (*e.Index < 0 || *e.Index > math.MaxUint32) || e.Subtask != nil && (*e.Subtask < 0 || *e.Subtask >= keygroup.Count) {
		return errors.New("the index or the subtask is out of range")
	}
	return nil
}

// parseValue appends the stored form of a value. It is the inverse of [view.valueJSON].
func (v *view) parseValue(dst, text []byte) ([]byte, error) {
	switch {
	case v.isTimer():
		var instant string
		_ = json.Unmarshal(text, &instant) // What is no string is no time either.
		at, err := parseMicros(instant)
		return binary.AppendVarint(dst, at), err
	case v.value == nil:
		var data []byte
		if json.Unmarshal(text, &data) != nil || data == nil {
			return dst, errors.New("the value must be bytes in base64")
		}
		return append(dst, data...), nil
	}
	return v.value.ParseJSON(dst, text)
}

func (p *draftPatch) putItem(e *Entry, key, value []byte, line int64) (err error) {
	item := &weirpb.OperatorState_Item{Key: append([]byte(nil), key...), Value: append([]byte(nil), value...), Finished: e.Finished}
	put := draftItem{&weirpb.Patch_Item{Item: item}, line, placeOf(e, line)}
	switch {
	case p.Kind == weirpb.State_RAW_KEYED:
		item.Index = uint32(keygroup.Of(key))
	case p.Kind == weirpb.State_SPLITS && e.Index != nil:
		item.Index = uint32(*e.Index)
	case p.Kind == weirpb.State_OPERATOR_LIST:
		item.Latest = new(int64(math.MinInt64)) // A MapAsync would take no time at all for the year 1970.
	}
	if e.Subtask != nil {
		put.Subtask = uint32(*e.Subtask)
	}
	if e.Lane != nil {
		item.Index, item.ShownKey = e.Lane.Index, e.Lane.Key
		item.Key, err = splitName.Schema().ParseKeyJSON(nil, e.Lane.Name)
		if err != nil {
			return fmt.Errorf("lane: %w", err)
		}
	}
	if e.Latest != "" {
		latest, err := parseMicros(e.Latest)
		if err != nil {
			return fmt.Errorf("latest: %w", err)
		}
		item.Latest = &latest
	}
	p.items = append(p.items, put)
	return nil
}

// parseMicros is the inverse of formatMicros. Package time writes years that it cannot read, so the year is read here.
func parseMicros(text string) (int64, error) {
	const cycle = 400 // The calendar repeats after so many years.
	instant, _, _ := strings.Cut(text, "[")
	digits, rest, _ := strings.Cut(strings.TrimPrefix(instant, "-"), "-")
	year, yearErr := strconv.ParseInt(digits, 10, 32)
	if strings.HasPrefix(instant, "-") {
		year = -year
	}
	near := 2000 + int(year)%cycle
	t, err := time.Parse(time.RFC3339Nano, strconv.Itoa(near)+"-"+rest)
	t = t.UTC().AddDate(int(year)-near, 0, 0)
	if cmp.Or(yearErr, err) != nil || len(digits) < 4 || t.Before(time.UnixMicro(math.MinInt64)) || t.After(time.UnixMicro(math.MaxInt64)) {
		return 0, errors.New(`the value must be a time, such as "2026-03-14T08:30:00Z"`)
	}
	return t.UnixMicro(), nil
}
