package jobmanager

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
)

func TestACheckpointIsCollectedWithoutADownload(t *testing.T) {
	s := newSite(t)
	s.faults.set(func(call, name string) error {
		if call == "get" && strings.Contains(name, "/chk-") {
			t.Errorf("the JobManager read %s", name)
		}
		return nil
	})
	n := s.startJob("state=a")
	n.awaitCheckpoints("job", 15)
	s.await("the first checkpoint to go", func() bool { return len(s.files(n.job("job").Folder+"/chk-1-1")) == 0 })
}

func TestAJobWhoseFolderTheJobManagerNoLongerSeesFails(t *testing.T) {
	s := newSite(t)
	// The workers keep to the old folder, as if the JobManager's machine had lost its mount.
	mount := &remountable{}
	mount.at(s.storage)
	s.faults.Storage = mount
	n := s.startJob("state=a")
	mount.at(storage.Dir(t.TempDir()))
	job := n.awaitState(weirpb.JobState_FAILED)
	if cause := lastFailure(job).Message; !strings.Contains(cause, "is gone") || !hasTrouble("storage has lost")(job) {
		t.Errorf("it failed with %q and the troubles %q", cause, job.Troubles)
	}
}

// remountable is a storage that can be swapped for another.
type remountable struct {
	mounted atomic.Pointer[storage.Storage]
}

func (m *remountable) at(s storage.Storage) { m.mounted.Store(&s) }

func (m *remountable) now() storage.Storage { return *m.mounted.Load() }

func (m *remountable) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	return m.now().Put(ctx, name, r, size)
}

func (m *remountable) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	return m.now().Get(ctx, name)
}

func (m *remountable) List(ctx context.Context, prefix string) ([]storage.Object, error) {
	return m.now().List(ctx, prefix)
}

func (m *remountable) Delete(ctx context.Context, name string) error {
	return m.now().Delete(ctx, name)
}
