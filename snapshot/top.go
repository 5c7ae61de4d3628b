package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
)

const maxTop = 10_000

// CheckTop refuses the arguments of [Reader.Top] that are wrong whatever the snapshot holds.
func CheckTop(by string, n int) error {
	if by != "bytes" && by != "entries" && by != "value" && !strings.HasPrefix(by, "value.") {
		return fmt.Errorf("cannot rank by %q: use bytes, entries, value or value.Field", by)
	}
	if n < 1 || n > maxTop {
		return fmt.Errorf("cannot list %d keys: ask for 1 to %d", n, maxTop)
	}
	return nil
}

// Ranked is all that one state holds for one key.
type Ranked struct {
	State string          `json:"state"`
	Key   json.RawMessage `json:"key"`
	Size
	// Value is the sum of the key's values, if it was ranked by them.
	Value *float64 `json:"value,omitempty"`
}

// Top returns the n largest keys among the states that a selector names,
// largest first. By is "bytes", "entries", "value" for a state of numbers, or a
// path to a number within each value, such as "value.Cart.Total". States that
// have no such number are passed over, unless that leaves none.
func (r *Reader) Top(ctx context.Context, selector, by string, n int) ([]Ranked, error) {
	path := strings.Split(by, ".")
	if err := CheckTop(by, n); err != nil {
		return nil, err
	}
	views, err := r.views(selector)
	if err != nil {
		return nil, err
	}
	top, ranked := &ranking{by: by, n: n, best: []Ranked{}}, false
	for _, v := range views {
		number := func([]byte) (float64, error) { return 0, nil }
		if path[0] == "value" {
			number = v.value.Number(path[1:])
		}
		if v.key == nil || number == nil {
			continue
		}
		ranked = true
		if err == nil {
			err = top.scan(ctx, v, number)
		}
	}
	if !ranked {
		return nil, fmt.Errorf("no state with keys can be ranked by %s; `weir state ls` shows their types", by)
	}
	return top.best, err
}

// A ranking keeps the n best keys, in order. Of two keys with the same score, the one that came first stays
// ahead.
type ranking struct {
	by   string
	n    int
	best []Ranked
}

func (t *ranking) score(size Size, value *float64) float64 {
	switch t.by {
	case "bytes":
		return float64(size.Bytes)
	case "entries":
		return float64(size.Entries)
	}
	return *value
}

// A total sums the items of one key.
type total struct {
	first item
	size  Size
	value float64
}

func (t *ranking) scan(ctx context.Context, v *view, number func([]byte) (float64, error)) error {
	var sum total
	for it, err := range v.items(ctx, allGroups) {
		if err == nil && !bytes.Equal(it.key, sum.first.key) {
			err = t.offer(v, &sum)
			sum = total{first: item{key: append(sum.first.key[:0], it.key...)}}
		}
		if err != nil {
			return err
		}
		value, err := number(it.value)
		if err != nil {
			return v.damaged(it, err)
		}
		sum.first.subtask, sum.first.saved = it.subtask, it.saved
		sum.size.add(it.key, it.mapKey, it.value)
		sum.value += value
	}
	return t.offer(v, &sum)
}

func (t *ranking) offer(v *view, sum *total) error {
	score := t.score(sum.size, &sum.value)
	at := sort.Search(len(t.best), func(i int) bool { return t.score(t.best[i].Size, t.best[i].Value) < score })
	if sum.size.Entries == 0 || at == t.n || math.IsNaN(score) || math.IsInf(score, 0) {
		return nil
	}
	key, err := v.key.AppendKeyJSON(nil, sum.first.key)
	if err != nil {
		return v.damaged(&sum.first, err)
	}
	ranked := Ranked{State: v.name, Key: key, Size: sum.size}
	if strings.HasPrefix(t.by, "value") {
		ranked.Value = new(score)
	}
	t.best = slices.Insert(t.best[:min(len(t.best), t.n-1)], at, ranked)
	return nil
}
