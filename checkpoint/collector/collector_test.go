package collector_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/checkpoint/storage"
)

// A history writes the checkpoints of a run, and keeps its own list of what each needs.
type history struct {
	*testing.T
	run   storage.Storage
	needs map[*weirpb.File][]string
}

func newHistory(t *testing.T) *history {
	return &history{t, storage.Memory(), make(map[*weirpb.File][]string)}
}

func (h *history) check(f *weirpb.File, err error) *weirpb.File {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
	return f
}

func (h *history) upload(id uint64, name string) *weirpb.File {
	return h.check(checkpoint.WriteObject(h.Context(), h.run, checkpoint.FileName(id, 1, name), []byte(name)))
}

func (h *history) complete(id uint64, state []*weirpb.File, staged ...*weirpb.File) *weirpb.File {
	saved := &weirpb.OperatorSnapshot{Keyed: &weirpb.KeyedSnapshot{Files: state}, Commits: []*weirpb.Commit{{Files: staged}}}
	part := h.check(checkpoint.WritePart(h.Context(), h.run, checkpoint.FileName(id, 1, "part"), &weirpb.Part{Operators: []*weirpb.OperatorSnapshot{saved}}))
	manifest := h.check(checkpoint.WriteManifest(h.Context(), h.run, checkpoint.FileName(id, 1, "manifest"), &weirpb.Manifest{Parallelism: 1, Parts: []*weirpb.File{part}}))
	h.check(nil, checkpoint.MarkCompleted(h.Context(), h.run, manifest))
	h.needs[manifest] = []string{manifest.Name, part.Name, checkpoint.FileName(id, 1, "completed")}
	for _, f := range slices.Concat(state, staged) {
		h.needs[manifest] = append(h.needs[manifest], f.Name)
	}
	return manifest
}

func (h *history) expect(manifests []*weirpb.File, others ...string) {
	h.Helper()
	for _, manifest := range manifests {
		others = append(others, h.needs[manifest]...)
	}
	got, err := checkpoint.Names(h.Context(), h.run)
	if want := slices.Compact(slices.Sorted(slices.Values(others))); err != nil || !slices.Equal(got, want) {
		h.Fatalf("storage holds %.1000v (%v)\nwant %.1000v", fmt.Sprint(got), err, fmt.Sprint(want))
	}
}

func TestAThousandCheckpointsLeaveOnlyWhatIsRetained(t *testing.T) {
	h, rng := newHistory(t), rand.New(rand.NewPCG(1, 1))
	h.check(checkpoint.WriteObject(t.Context(), h.run, "marker", nil))
	c := collector.New(h.run)
	var state, retained []*weirpb.File
	for id, completed := uint64(1), 0; completed < 1000; id++ {
		next := append(slices.DeleteFunc(slices.Clone(state), func(*weirpb.File) bool { return rng.IntN(8) == 0 }), h.upload(id, "state"))
		staged := h.upload(id, "staged")
		if rng.IntN(10) == 0 {
			// The attempt ends, and the leader with it.
			c = collector.New(h.run)
			continue
		}
		state, completed = next, completed+1
		retained = append(retained[max(0, len(retained)-2):], h.complete(id, state, staged))
		h.check(nil, c.Collect(t.Context(), id, retained, ""))
		h.expect(retained, "marker")
	}
}

func TestALateCollectorSparesWhatCameAfterItsReading(t *testing.T) {
	h := newHistory(t)
	shared := h.upload(1, "state")
	h.complete(1, []*weirpb.File{shared, h.upload(1, "dropped")})
	second := h.complete(2, []*weirpb.File{shared})
	// What is named for the floor itself is spared, whoever needs it.
	fourth := h.complete(4, []*weirpb.File{shared, h.upload(4, "state")}, h.upload(2, "staged"))
	inFlight := h.upload(5, "state")

	h.check(nil, collector.New(h.run).Collect(t.Context(), 2, []*weirpb.File{second}, ""))
	h.expect([]*weirpb.File{second, fourth}, inFlight.Name)
}

type unreadable struct{ storage.Storage }

func (unreadable) Get(context.Context, string) (io.ReadCloser, error) {
	return nil, errors.New("503 Service Unavailable")
}

func TestNothingIsCollectedWhileAManifestCannotBeRead(t *testing.T) {
	h := newHistory(t)
	shared := []*weirpb.File{h.upload(1, "state")}
	both := []*weirpb.File{h.complete(1, shared), h.complete(2, shared)}
	if err := collector.New(unreadable{h.run}).Collect(t.Context(), 2, both[1:], ""); err == nil {
		t.Error("no error")
	}
	h.expect(both)
}

func TestAHundredThousandFilesHangOnOnePointer(t *testing.T) {
	h := newHistory(t)
	files := make([]*weirpb.File, 100_000)
	for i := range files {
		files[i] = h.upload(1, fmt.Sprint(i))
	}
	h.complete(1, files)
	second := h.complete(2, files[1:])
	if size := proto.Size(second); size > 100 {
		t.Errorf("what etcd gets has %d bytes", size)
	}
	h.check(nil, collector.New(h.run).Collect(t.Context(), 2, []*weirpb.File{second}, ""))
	h.expect([]*weirpb.File{second})
}
