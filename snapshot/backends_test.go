package snapshot

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/heap"
	"github.com/weirstream/weir/state/pebble"
)

var backends = map[string]func(*state.Table, state.Env) state.Backend{"heap": heap.New, "pebble": pebble.New}

// A job is one subtask on a real backend.
type job struct {
	*fixture
	backend state.Backend
	keys    *state.Keys[int]
	total   *state.Value[int]
	history *state.List[int]
	counts  *state.Map[string, int]
	timer   *state.Timer
}

// startJob restores from a reader's snapshot, or starts empty if that is nil.
func startJob(t *testing.T, backend string, from *Reader) *job {
	j := &job{fixture: &fixture{TB: t, storage: storage.Memory()}}
	table := state.NewTable(allGroups, &state.Clock{}, func(err error) { t.Fatal(err) })
	spec := func(name string) state.Spec[int] { return state.Spec[int]{Name: name, Codec: must(codec.For[int]())} }
	j.keys = state.NewKeys(table, must(codec.KeyFor[int]()))
	j.total, j.history = state.NewValue(table, spec("total")), state.NewList(table, spec("history"))
	j.counts, j.timer = state.NewMap(table, must(codec.KeyFor[string]()), spec("counts")), state.NewTimer(table, "timer", false)
	j.manifest = &weirpb.Manifest{Run: "run", Parallelism: 1, Barrier: &weirpb.Barrier{}, Plan: &weirpb.Plan{
		Operators: []*weirpb.Operator{{Id: "op", KeySchema: keySchema[int](), States: table.Declared()}},
	}}
	j.backend = backends[backend](table, state.Env{
		Copies: copies.New(j.storage, t.TempDir(), nil), Name: "op", Attempt: 1, Dir: t.TempDir(), Memory: 16 << 20, Log: zap.NewNop(),
	})
	t.Cleanup(func() { must(0, j.backend.Close()) })
	var source state.Source
	if from != nil {
		operator, saved := from.snap.Operator("op")
		source = state.Source{Operator: operator, Snapshots: []*weirpb.KeyedSnapshot{saved[0].Keyed}, Copies: from.copies}
	}
	must(0, j.backend.Restore(t.Context(), source))
	return j
}

func (j *job) checkpoint() *weirpb.File {
	j.manifest.Barrier.Checkpoint++
	keyed, _, err := must(j.backend.Freeze(j.manifest.Barrier)).Upload(j.Context())
	j.parts = []*weirpb.Part{{Operators: []*weirpb.OperatorSnapshot{{Operator: "op", Keyed: must(keyed, err)}}}}
	return j.seal()
}

// A model holds, for each key, the lines that a dump should show, by their address.
type model map[int]map[string]string

func (m model) lines(keys ...int) (all []string) {
	for _, k := range keys {
		all = slices.AppendSeq(all, maps.Values(m[k]))
	}
	return all
}

// change does one random thing to the job and to the model.
func (j *job) change(rng *rand.Rand, m model) {
	k, n := rng.IntN(200)-100, rng.IntN(10)
	j.keys.Resolve([]int{k})
	j.keys.Select(0)
	defer j.keys.Deselect()
	if m[k] == nil {
		m[k] = map[string]string{}
	}
	expect := func(state, address string, value any) {
		m[k][state+address] = fmt.Sprintf(`{"state":"op/%s","key":%d%s,"value":%#v}`, state, k, address, value)
	}
	switch choice := rng.IntN(9); choice / 2 {
	case 0:
		j.total.Set(n)
		expect("total", "", n)
	case 1:
		index := 0
		for m[k][fmt.Sprint(`history,"index":`, index)] != "" {
			index++
		}
		j.history.Append(n)
		expect("history", fmt.Sprint(`,"index":`, index), n)
	case 2:
		j.counts.Set(fmt.Sprint("c", n), choice)
		expect("counts", fmt.Sprintf(`,"map_key":"c%d"`, n), choice)
	case 3:
		j.timer.Set(int64(n) * second)
		expect("timer", "", fmt.Sprintf("1970-01-01T00:00:0%dZ", n))
	default:
		j.total.Clear()
		j.history.Clear()
		j.counts.Clear()
		j.timer.Clear()
		delete(m, k)
	}
}

func TestRealCheckpointsReadAndExportAsTheModelSays(t *testing.T) {
	rng, m := rand.New(rand.NewPCG(1, 0)), model{}
	var savepoint *Reader
	for _, backend := range []string{"heap", "pebble", "heap"} {
		j := startJob(t, backend, savepoint)
		var manifest *weirpb.File
		for _, changes := range []int{1000, 100, 100} {
			for range changes {
				j.change(rng, m)
			}
			manifest = j.checkpoint()
		}
		to := storage.Memory()
		savepoint = open(t, to, must(Export(t.Context(), j.storage, manifest, to, t.TempDir())))
		taken, want := open(t, j.storage, manifest), m.lines(slices.Collect(maps.Keys(m))...)
		for _, r := range []*Reader{taken, savepoint} {
			wantLines(t, r.Entries(t.Context(), ""), want...)
			for k := -2; k < 2; k++ {
				wantLines(t, r.Lookup(t.Context(), "op", fmt.Sprint(k)), m.lines(k)...)
			}
			if count := must(r.Check(t.Context())); count != int64(len(want)) {
				t.Errorf("%s: checked %d entries of %d", backend, count, len(want))
			}
		}
		wantLines(t, Diff(t.Context(), taken, savepoint, ""))
	}
}
