package state_test

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/heap"
	"github.com/weirstream/weir/state/pebble"
)

func TestMain(m *testing.M) {
	datadir.IgnoreReserve()
	goleak.VerifyTestMain(m)
}

// A setup is a backend and its memory.
type setup struct {
	name   string
	open   func(*state.Table, state.Env) state.Backend
	memory int64
}

var (
	onHeap   = setup{"heap", heap.New, 0}
	onPebble = setup{"pebble", pebble.New, 64 << 20}
	onDisk   = setup{"small pebble", pebble.New, 256 << 10}
	setups   = []setup{onHeap, onPebble, onDisk}
)

func eachSetup(t *testing.T, test func(*testing.T, setup)) {
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) { test(t, s) })
	}
}

// A site is the storage and the counters that outlive a job's attempts.
type site struct {
	tb         testing.TB
	dir        string
	storage    storage.Storage
	copies     *copies.Cache
	attempt    uint32
	checkpoint uint64
	// followed goes into each barrier.
	followed bool
}

func newSite(tb testing.TB) *site {
	s := &site{tb: tb, dir: tb.TempDir(), storage: storage.Memory()}
	s.loseCopies()
	return s
}

// loseCopies makes restores download their files.
func (s *site) loseCopies() {
	s.attempt++
	s.copies = copies.New(s.storage, filepath.Join(s.dir, fmt.Sprint("copies", s.attempt)), new(retry.Troubles))
}

// failure is what a table's fail function panics with.
type failure struct{ error }

// A subtask is a table and its backend, as a task would hold them.
type subtask[K comparable] struct {
	*state.Table
	site    *site
	clock   state.Clock
	keys    *state.Keys[K]
	backend state.Backend
	dir     string
}

func newSubtask[K comparable](s *site, index, parallelism int) *subtask[K] {
	t := &subtask[K]{site: s, clock: state.Clock{Watermark: math.MinInt64}}
	t.Table = state.NewTable(keygroup.RangeOf(index, parallelism), &t.clock, func(err error) { panic(failure{err}) })
	t.keys = state.NewKeys(t.Table, keyOf[K]())
	return t
}

func (t *subtask[K]) restore(on setup, from state.Source) error {
	s := t.site
	s.attempt++
	name := fmt.Sprint("op-", t.Groups().Start)
	t.dir = filepath.Join(s.dir, fmt.Sprint("scratch", s.attempt))
	t.backend = on.open(t.Table, state.Env{Copies: s.copies, Name: name, Attempt: s.attempt, Dir: t.dir, Memory: on.memory})
	s.tb.Cleanup(func() { t.backend.Close() })
	from.Copies = s.copies
	return t.backend.Restore(s.tb.Context(), from)
}

func (t *subtask[K]) start(on setup, from state.Source) {
	t.site.tb.Helper()
	check(t.site.tb, t.restore(on, from))
}

// use selects a key.
func (t *subtask[K]) use(key K) {
	t.keys.Deselect()
	t.Maintain()
	t.keys.Resolve([]K{key})
	t.keys.Select(0)
}

func (t *subtask[K]) freeze() state.Frozen {
	t.keys.Deselect()
	t.site.checkpoint++
	frozen, err := t.backend.Freeze(&weirpb.Barrier{Checkpoint: t.site.checkpoint, Followed: t.site.followed})
	check(t.site.tb, err)
	return frozen
}

func (t *subtask[K]) upload(frozen state.Frozen) (state.Source, int64) {
	snapshot, uploaded, err := frozen.Upload(context.Background())
	check(t.site.tb, err)
	return t.source(snapshot), uploaded
}

func (t *subtask[K]) source(snapshots ...*weirpb.KeyedSnapshot) state.Source {
	operator := &weirpb.Operator{KeySchema: keyOf[K]().Schema().String(), States: t.Declared()}
	return state.Source{Operator: operator, Snapshots: snapshots, SameRun: true}
}

// save takes a checkpoint of all the subtasks of an operator.
func save[K comparable](subtasks ...*subtask[K]) state.Source {
	all := subtasks[0].source()
	for _, t := range subtasks {
		part, _ := t.upload(t.freeze())
		all.Snapshots = append(all.Snapshots, part.Snapshots...)
	}
	return all
}

func keyOf[K comparable]() *codec.Key[K] { return must(codec.KeyFor[K]()) }

func spec[T any](name string) state.Spec[T] {
	return state.Spec[T]{Name: name, Codec: must(codec.For[T]())}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

// failureOf returns the error with which f makes its table fail, if it does.
func failureOf(f func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			failed, ok := r.(failure)
			if !ok {
				panic(r)
			}
			err = failed.error
		}
	}()
	f()
	return nil
}
