package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/taskmanager/mirror"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A site is a keeper, its disk, and the storage of one run with two subtasks.
type site struct {
	storage.Storage
	t      *testing.T
	dir    string
	keeper *mirror.Keeper
	stop   func()
	free   atomic.Int64
	// down makes storage fail, and downloads counts the reads of state files.
	down      atomic.Bool
	downloads atomic.Int64
}

func (s *site) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if s.down.Load() {
		return nil, errors.New("503")
	}
	if strings.HasSuffix(name, ".sst") {
		s.downloads.Add(1)
	}
	return s.Storage.Get(ctx, name)
}

const diskSize = 4000

func test(t *testing.T, play func(s *site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{Storage: storage.Memory(), t: t, dir: t.TempDir()}
		s.free.Store(diskSize)
		s.start()
		defer func() { s.stop() }()
		play(s)
	})
}

func (s *site) start() {
	keeper := mirror.NewKeeper(mirror.Config{
		Dir: filepath.Join(s.dir, "mirrors"), CopiesDir: filepath.Join(s.dir, "copies"), Log: zap.NewNop(),
		Measure: func() (datadir.Space, error) { return datadir.Space{Total: diskSize, Free: s.free.Load()}, nil },
	})
	keeper.UseServed(s)
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { keeper.Run(ctx) })
	s.keeper, s.stop = keeper, func() {
		cancel()
		running.Wait()
	}
}

// table stores a state file of 100 bytes.
func (s *site) table(id uint64, name string) *weirpb.File {
	return must(checkpoint.WriteObject(s.t.Context(), s, checkpoint.FileName(id, 1, name+".sst"), fmt.Appendf(nil, "%100s", name)))
}

// order stores a checkpoint in which subtask 1 has the given files, and has the keeper mirror that subtask.
func (s *site) order(id uint64, files ...*weirpb.File) {
	ctx := s.t.Context()
	m := &weirpb.Manifest{Parallelism: 2, Plan: &weirpb.Plan{Operators: []*weirpb.Operator{{Id: "sums", KeySchema: `"int"`}}}}
	for subtask, files := range [][]*weirpb.File{{s.table(id, "other")}, files} {
		part := &weirpb.Part{Subtask: uint32(subtask), Operators: []*weirpb.OperatorSnapshot{{Keyed: &weirpb.KeyedSnapshot{Files: files}}}}
		m.Parts = append(m.Parts, must(checkpoint.WritePart(ctx, s, checkpoint.FileName(id, 1, fmt.Sprint("part", subtask)), part)))
	}
	manifest := must(checkpoint.WriteManifest(ctx, s, checkpoint.FileName(id, 1, "manifest"), m))
	s.obey(&weirpb.MirrorOrder{Job: "job", Run: "run", Subtasks: []uint32{1}, Storage: &weirpb.Location{}, Manifest: manifest})
}

func (s *site) obey(orders ...*weirpb.MirrorOrder) {
	s.keeper.Obey(&weirpb.MirrorOrders{Mirrors: orders})
	synctest.Wait()
}

func (s *site) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *site) files() []string {
	return must(filepath.Glob(filepath.Join(s.dir, "mirrors", "*", "*")))
}

// want checks the checkpoint that the mirror reports, its number of files, and how many have been downloaded in all.
func (s *site) want(id uint64, files int, downloads int64) {
	s.t.Helper()
	status := s.keeper.Reports().Mirrors[0]
	if status.Checkpoint != id || status.MissingBytes != 0 || status.Error != "" || len(s.files()) != files || s.downloads.Load() != downloads {
		s.t.Fatalf("the mirror is {%v}, with %d files after %d downloads", status, len(s.files()), s.downloads.Load())
	}
}

func (s *site) wantGivenUp(reason string) {
	s.t.Helper()
	if status := s.keeper.Reports().Mirrors[0]; !status.GivenUp || !strings.Contains(status.Error, reason) || len(s.files()) > 0 {
		s.t.Fatalf("the mirror is {%v}, with the files %v", status, s.files())
	}
}

func TestAMirrorHoldsJustTheLatestFilesOfItsSubtasks(t *testing.T) {
	test(t, func(s *site) {
		a, b, c := s.table(1, "a"), s.table(1, "b"), s.table(2, "c")
		s.order(1, a, b)
		s.want(1, 2, 2)
		s.order(2, a, c)
		s.want(2, 2, 3)
		s.order(3, a)
		s.want(3, 1, 3)

		s.keeper.Lend("run")
		s.obey()
		if left := must(os.ReadDir(filepath.Join(s.dir, "mirrors"))); len(left)+len(s.keeper.Reports().Mirrors) > 0 {
			s.t.Errorf("%v is left", left)
		}
		if !copies.New(nil, filepath.Join(s.dir, "copies", "run"), nil).Trusts(a) {
			s.t.Error("a worker would not find the mirror's file")
		}
		s.order(4, a)
		s.want(4, 1, 3) // It comes back from the local copies.
	})
}

func TestADamagedFileIsReplacedAtTheNextCheckpoint(t *testing.T) {
	test(t, func(s *site) {
		a := s.table(1, "a")
		s.order(1, a)
		must(a, os.WriteFile(s.files()[0], make([]byte, a.Size), 0o600))
		s.order(2, a)
		s.want(2, 1, 2)
		if !copies.Matches(s.files()[0], a) {
			s.t.Error("the file is still damaged")
		}
	})
}

func TestFilesOutlastTheDaemonUntilItsFirstOrders(t *testing.T) {
	test(t, func(s *site) {
		a := s.table(1, "a")
		s.order(1, a)
		s.stop()
		s.start()
		s.order(2, a)
		s.want(2, 1, 1)
		s.stop()
		s.start()
		s.obey()
		if len(s.files()) > 0 {
			s.t.Errorf("%v is left", s.files())
		}
	})
}

func TestAMirrorDoesNotStartWhatWillNotFit(t *testing.T) {
	test(t, func(s *site) {
		s.free.Store(diskSize/4 + 150)
		s.order(1, s.table(1, "a"), s.table(1, "b"))
		s.wantGivenUp("free some room")
		if s.downloads.Load() > 0 {
			s.t.Error("it downloaded files")
		}
	})
}

func TestAMirrorMakesWayForAJobThatGrows(t *testing.T) {
	test(t, func(s *site) {
		s.free.Store(diskSize/4 + 150)
		s.order(1, s.table(1, "a"))
		s.pass(time.Minute)
		s.want(1, 1, 1)
		folder := filepath.Join(s.dir, "copies", "other")
		must(s, errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "1-file"), make([]byte, 200), 0o600)))
		s.pass(time.Second)
		s.wantGivenUp("free some room")
	})
}

func TestAMirrorOutlastsAShortOutageOfStorageAndGivesUpInALongOne(t *testing.T) {
	test(t, func(s *site) {
		a := s.table(1, "a")
		s.down.Store(true)
		s.order(1, a)
		if status := s.keeper.Reports().Mirrors[0]; status.Error != "503" || status.GivenUp {
			s.t.Fatalf("the mirror is {%v}", status)
		}
		s.down.Store(false)
		s.pass(3 * time.Second)
		s.want(1, 1, 1)

		s.down.Store(true)
		s.order(2, a)
		s.pass(time.Minute)
		s.wantGivenUp("503")
	})
}
