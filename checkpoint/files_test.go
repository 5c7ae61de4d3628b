package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/retry"
)

// check unwraps the result of a call that only a broken test set-up can fail.
func check[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantDamage(t *testing.T, err error, name, reason string) {
	t.Helper()
	if damage, ok := errors.AsType[*checkpoint.DamageError](err); !ok || damage.Name != name || !strings.Contains(damage.Reason, reason) {
		t.Errorf("got %v, want damage to %s: %s", err, name, reason)
	}
}

func TestNamesKnowTheirCheckpoint(t *testing.T) {
	if id, ok := checkpoint.IDOf(checkpoint.FileName(12, 3, "a/b")); id != 12 || !ok {
		t.Errorf("got %d, %v", id, ok)
	}
	for _, name := range []string{"marker", "chk-1-1", "chk-1/x", "chk-x-1/x", "1-1/x", "run/chk-1-1/x"} {
		if _, ok := checkpoint.IDOf(name); ok {
			t.Errorf("%q has a checkpoint", name)
		}
	}
}

func TestDamageNamesTheFile(t *testing.T) {
	ctx, s := t.Context(), storage.Memory()
	f := check(checkpoint.WritePart(ctx, s, "part", &weirpb.Part{Subtask: 7}))
	data := check(checkpoint.ReadObject(ctx, s, f))
	loadPart := func(s storage.Storage, part *weirpb.File) (*checkpoint.Snapshot, error) {
		return checkpoint.ReadSnapshot(ctx, s, check(checkpoint.WriteManifest(ctx, s, "manifest", &weirpb.Manifest{Parts: []*weirpb.File{part}})))
	}
	for reason, altered := range map[string][]byte{
		"truncated": data[:5], "longer": append(slices.Clone(data), 0), "checksum": bytes.ToLower(data),
	} {
		check(checkpoint.WriteObject(ctx, s, "part", altered))
		_, err := loadPart(s, f)
		wantDamage(t, err, "part", reason)
	}
	_, err := loadPart(storage.Memory(), f)
	wantDamage(t, err, "part", "missing")
	_, err = checkpoint.ReadManifest(ctx, s, check(checkpoint.WriteObject(ctx, s, "part", data)))
	wantDamage(t, err, "part", "does not start with")
	data[11]++
	_, err = loadPart(s, check(checkpoint.WriteObject(ctx, s, "part", data)))
	wantDamage(t, err, "part", "newer Weir")
}

func TestLoadIndexesOperatorsBySubtask(t *testing.T) {
	ctx, s := t.Context(), storage.Memory()
	m := &weirpb.Manifest{Parallelism: 2, Plan: &weirpb.Plan{Operators: []*weirpb.Operator{{Id: "count"}}}, Parts: []*weirpb.File{
		check(checkpoint.WritePart(ctx, s, "b", &weirpb.Part{Subtask: 1, Operators: []*weirpb.OperatorSnapshot{{Operator: "count"}}})),
		check(checkpoint.WritePart(ctx, s, "a", &weirpb.Part{})),
	}}
	snapshot := check(checkpoint.ReadSnapshot(ctx, s, check(checkpoint.WriteManifest(ctx, s, "manifest", m))))
	if operator, saved := snapshot.Operator("count"); operator == nil || len(saved) != 2 || saved[0] != nil || saved[1] == nil {
		t.Errorf("got %v, %v", operator, saved)
	}
	if operator, saved := snapshot.Operator("other"); operator != nil || saved != nil {
		t.Errorf("got %v, %v for an unknown operator", operator, saved)
	}
}

func TestFindPicksTheNewestCompleted(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	root := storage.Dir(dir)
	save := func(folder, name string, taken int64, completed bool) {
		s := storage.Sub(root, folder)
		job, _, _ := strings.Cut(folder, "/")
		f := check(checkpoint.WriteManifest(ctx, s, name, &weirpb.Manifest{Job: job, Taken: &timestamppb.Timestamp{Seconds: taken}}))
		if completed {
			check(f, checkpoint.MarkCompleted(ctx, s, f))
		}
	}
	save("job/old", "chk-50-1/manifest", 1, true)
	save("job/new", "chk-9-1/manifest", 2, true)
	save("job/new", "chk-10-2/manifest", 3, true)
	save("job/new", "chk-11-2/manifest", 4, false)
	save("other/run", "chk-1-1/manifest", 5, true)
	save("saved/monday", "manifest", 6, true)

	for folder, want := range map[string]string{
		"job": "job/new chk-10-2/manifest", "job/old": "job/old chk-50-1/manifest",
		"job/new/chk-9-1": "job/new chk-9-1/manifest", "saved/monday": "saved/monday manifest",
	} {
		if got, f, err := checkpoint.Find(ctx, root, folder); got+" "+f.GetName() != want {
			t.Errorf("Find(%s) = %s, %v, %v; want %s", folder, got, f, err, want)
		}
		loc, f, err := checkpoint.Locate(ctx, "file://"+filepath.Join(dir, folder)+"/")
		if err != nil {
			t.Fatal(err)
		}
		check(checkpoint.ReadManifest(ctx, check(storage.At(loc, nil)), f))
	}
	for folder, want := range map[string]string{
		"": "several jobs", "saved": "name one of them", "job/new/chk-11-2": "unfinished", "none": "no snapshot",
	} {
		if _, _, err := checkpoint.Find(ctx, root, folder); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Find(%s): got %v, want %q", folder, err, want)
		}
	}

	check(checkpoint.WriteObject(ctx, root, "job/new/chk-10-2/completed", []byte("cut")))
	_, _, err := checkpoint.Find(ctx, root, "job")
	wantDamage(t, err, "job/new/chk-10-2/completed", "checksum")
}

func TestAnObjectOverTheLimitIsNotTriedAgain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tries, huge := 0, make([]byte, 1<<30+1)
	err := retry.Do(ctx, nil, retry.Call{Action: "upload"}, func(ctx context.Context) error {
		tries++
		if tries > 1 {
			cancel()
		}
		_, err := checkpoint.WriteObject(ctx, storage.Memory(), "part", huge)
		return err
	})
	if tries != 1 || err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v after %d tries", err, tries)
	}
}
