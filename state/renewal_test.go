package state_test

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/state"
)

// A hoard is a heap table with one state of each kind. Its ballast makes it too large to copy in one checkpoint.
type hoard struct {
	*subtask[int]
	ballast *state.Value[[]byte]
	value   *state.Value[int]
	list    *state.List[int]
	dict    *state.Map[int, int]
	timer   *state.Timer
}

// hoarded is what a hoard has for one key, beside its ballast. A value or a timer of zero is absent.
type hoarded struct {
	value int
	list  []int
	dict  map[int]int
	timer int64
}

const hoardKeys, ballastBytes = 1100, 64 << 10

func ballastOf(key int) []byte { return bytes.Repeat([]byte{byte(key)}, ballastBytes) }

func startHoard(s *site, from state.Source) hoard {
	t := newSubtask[int](s, 0, 1)
	h := hoard{
		t, state.NewValue(t.Table, spec[[]byte]("ballast")), state.NewValue(t.Table, spec[int]("value")), state.NewList(t.Table, spec[int]("list")),
		state.NewMap(t.Table, keyOf[int](), spec[int]("dict")), state.NewTimer(t.Table, "timer", false),
	}
	t.start(onHeap, from)
	return h
}

// change makes the same random change to the current key and to want.
func (h hoard) change(random *rand.Rand, want *hoarded) {
	n := 1 + random.IntN(1000)
	switch random.IntN(10) {
	case 0:
		h.value.Set(n)
		h.timer.Set(int64(n))
		want.value, want.timer = n, int64(n)
	case 1:
		h.value.Clear()
		h.timer.Clear()
		want.value, want.timer = 0, 0
	case 2:
		h.list.Clear()
		h.dict.Clear()
		want.list = nil
		clear(want.dict)
	case 3, 4:
		h.dict.Delete(n % 4)
		delete(want.dict, n%4)
	default:
		h.list.Append(n)
		h.dict.Set(n%4, n)
		want.list, want.dict[n%4] = append(want.list, n), n
	}
}

func (h hoard) compare(t *testing.T, all []hoarded) {
	t.Helper()
	for key, want := range all {
		h.use(key)
		got := hoarded{list: slices.Collect(h.list.All()), dict: maps.Collect(h.dict.All())}
		got.value, _ = h.value.Get()
		if at, set := h.timer.Get(); set {
			got.timer = at
		}
		if got.value != want.value || got.timer != want.timer || !slices.Equal(got.list, want.list) || !maps.Equal(got.dict, want.dict) {
			t.Fatalf("after checkpoint %d, key %d has %v, want %v", h.site.checkpoint, key, got, want)
		}
		if ballast, _ := h.ballast.Get(); !bytes.Equal(ballast, ballastOf(key)) {
			t.Fatalf("after checkpoint %d, key %d has lost its ballast", h.site.checkpoint, key)
		}
	}
}

// newHoard returns a hoard that has taken its first checkpoint, and the size of that.
func newHoard(t *testing.T) (h hoard, want []hoarded, full int64) {
	h, want = startHoard(newSite(t), state.Source{}), make([]hoarded, hoardKeys)
	for key := range want {
		h.use(key)
		h.ballast.Set(ballastOf(key))
		// These entries never change, so that it is the number of files that starts a renewal.
		want[key].dict = map[int]int{}
		for n := 4; n < 40; n++ {
			h.dict.Set(n, n)
			want[key].dict[n] = n
		}
	}
	_, full = h.upload(h.freeze())
	return h, want, full
}

func (h hoard) changeSome(random *rand.Rand, want []hoarded) {
	for range 200 {
		key := random.IntN(len(want))
		h.use(key)
		h.change(random, &want[key])
	}
}

func TestALargeHeapIsCopiedOverSeveralCheckpoints(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	h, want, full := newHoard(t)
	var renewals, files int
	for range 70 {
		h.changeSome(random, want)
		saved, uploaded := h.upload(h.freeze())
		if uploaded > full/2 {
			t.Fatalf("checkpoint %d uploaded %d bytes of a state of %d", h.site.checkpoint, uploaded, full)
		}
		before := files
		files = len(saved.Snapshots[0].Files)
		if files > 40 || storedBytes(saved) > 5*full/2 {
			t.Fatalf("checkpoint %d has %d files of %d bytes, and the state has %d", h.site.checkpoint, files, storedBytes(saved), full)
		}
		if uploaded > full/10 || h.site.checkpoint%20 == 0 {
			startHoard(h.site, saved).compare(t, want)
		}
		if files < before {
			renewals++
			h = startHoard(h.site, saved)
		}
	}
	if renewals != 2 {
		t.Fatalf("the chain was renewed %d times, want 2", renewals)
	}
}

func TestAChainStaysBoundedThoughRestartsEndEachRenewal(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	h, want, full := newHoard(t)
	for files := 0; ; {
		h.changeSome(random, want)
		saved := save(h.subtask)
		all := saved.Snapshots[0].Files
		if len(all) < files {
			startHoard(h.site, saved).compare(t, want)
			return
		}
		files = len(all)
		if files > 64 || storedBytes(saved) > 4*full {
			t.Fatalf("checkpoint %d has %d files of %d bytes, and the state has %d", h.site.checkpoint, files, storedBytes(saved), full)
		}
		if strings.Contains(all[files-1].Name, "slice") {
			h = startHoard(h.site, saved)
		}
	}
}
