package state_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/state"
)

// peeked returns what Peek finds, as "mapKey=value".
func peeked[V any](t *testing.T, table *state.Table, name, key string) (found []string) {
	t.Helper()
	values := spec[V](name).Codec
	check(t, table.Peek(name, []byte(key), func(e state.Peeked) bool {
		var v V
		check(t, values.Decode(e.Value, &v))
		found = append(found, fmt.Sprintf("%s=%v", e.MapKey, v))
		return true
	}))
	return found
}

func TestPeekAgreesWithPlainMaps(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		rng, site := rand.New(rand.NewPCG(1, 2)), newSite(t)
		values, lists, tables := map[string][]string{}, map[string][]string{}, map[string]map[string]string{}
		var from state.Source
		for range 3 { // After a restart, all of Pebble's entries are on disk alone.
			task := newSubtask[string](site, 0, 1)
			value, list := state.NewValue(task.Table, spec[int]("value")), state.NewList(task.Table, spec[string]("list"))
			table := state.NewMap(task.Table, keyOf[string](), spec[int]("map"))
			task.start(on, from)
			compare := func(key string) {
				entries := slices.SortedFunc(maps.Keys(tables[key]), strings.Compare)
				for i, k := range entries {
					entries[i] = tables[key][k]
				}
				size := task.Size()
				got := [][]string{peeked[int](t, task.Table, "value", key), peeked[string](t, task.Table, "list", key), peeked[int](t, task.Table, "map", key)}
				if want := [][]string{values[key], lists[key], entries}; !slices.EqualFunc(got, want, slices.Equal) || task.Size() != size {
					t.Fatalf("key %q holds %q, want %q; or the table has changed", key, got, want)
				}
			}
			for n := range 3000 {
				// Key 0 gets half of the work, so that its map is too large to fetch whole.
				key, sub := textKey(rng.IntN(2)*rng.IntN(200)), fmt.Sprint(rng.IntN(400))
				if n%10 == 0 {
					task.keys.Deselect()
					compare(key)
				}
				if n%700 == 699 {
					save(task)
				}
				if tables[key] == nil {
					tables[key] = map[string]string{}
				}
				task.use(key)
				switch choice := rng.IntN(20); {
				case choice == 0 && key != "":
					value.Clear()
					list.Clear()
					table.Clear()
					values[key], lists[key], tables[key] = nil, nil, nil
				case choice < 4:
					table.Delete(sub)
					delete(tables[key], sub)
				case choice < 8:
					value.Set(n)
					list.Append(sub)
					values[key], lists[key] = []string{fmt.Sprint("=", n)}, append(lists[key], "="+sub)
				default:
					table.Set(sub, n)
					tables[key][sub] = fmt.Sprint(sub, "=", n)
				}
			}
			from = save(task)
		}
	})
}

func TestPeekRenewsNoTTL(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		task, s := newSubtask[string](newSite(t), 0, 1), spec[int]("value")
		s.TTL = 10 * time.Microsecond
		value := state.NewValue(task.Table, s)
		task.start(on, state.Source{})
		task.use("ann")
		value.Set(7)
		task.keys.Deselect()
		for task.clock.Wall = range int64(12) {
			if found := peeked[int](t, task.Table, "value", "ann"); (len(found) == 1) != (task.clock.Wall < 10) {
				t.Fatalf("at %d the key holds %q", task.clock.Wall, found)
			}
		}
	})
}
