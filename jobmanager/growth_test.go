//go:build chaos

package jobmanager

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

// TestGrowth is a benchmark. It measures what the real JobManager and etcd spend on a cluster of simulated
// TaskManagers, and again on one that is four times as large. `make bench-control` runs it.
//
// CPU time and allocations are those of the whole process, so they include the light work of the simulated TaskManagers.
func TestGrowth(t *testing.T) {
	s := newSite(t)
	s.log = zap.NewNop()
	for _, sizes := range [][2]size{
		{{taskManagers: 32, jobs: 1, parallelism: 128}, {taskManagers: 128, jobs: 1, parallelism: 512}},
		{{taskManagers: 32, jobs: 125, parallelism: 1}, {taskManagers: 128, jobs: 500, parallelism: 1}},
		{{taskManagers: 8, jobs: 125, parallelism: 1}, {taskManagers: 32, jobs: 500, parallelism: 1}},
	} {
		small, large := measureGrowth(s, sizes[0]), measureGrowth(s, sizes[1])
		var text strings.Builder
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "\tCPU ms\tallocated KiB\tsent KiB\tstorage calls\tstorage KiB")
		for i, c := range large {
			fmt.Fprint(table, c.what)
			for k, value := range c.values {
				fmt.Fprintf(table, "\t%.1f", value)
				if before := small[i].values[k]; before > 0 {
					fmt.Fprintf(table, " (×%.1f)", value/before)
				}
			}
			fmt.Fprintln(table)
			if calls := c.values[storageCalls]; calls > 4.4*small[i].values[storageCalls] {
				t.Errorf("%s takes %.0f calls to storage, and at a quarter of the size %.0f", c.what, calls, small[i].values[storageCalls])
			}
		}
		table.Flush()
		t.Logf("%+v, and as a multiple of %+v:\n%s", sizes[1], sizes[0], &text)
	}
}

const slotsEach = 4

type size struct{ taskManagers, jobs, parallelism int }

// running returns how many of the jobs find slots.
func (s size) running() int { return min(s.jobs, s.taskManagers*slotsEach/s.parallelism) }

// A cost is what one round of something takes. Its values are in the order of the table's columns.
type cost struct {
	what   string
	values [5]float64
}

const storageCalls = 3

// A farm is a JobManager with simulated TaskManagers, and what they have used.
type farm struct {
	*node
	hosts   []*simulatedHost
	folders *meteredStorage
	// sent counts the bytes of all messages. committed counts the times that a worker has finished its commits.
	sent, committed atomic.Int64
}

func measureGrowth(s *site, size size) (costs []cost) {
	f := &farm{folders: &meteredStorage{}}
	s.faults.Storage = f.folders
	f.node = s.startLeader(func(c *Config) { c.Embedded = true })
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer f.forget()
	defer cancel()

	measure := func(what string, rounds int, round func()) {
		runtime.GC()
		before := f.usage()
		for range rounds {
			round()
		}
		c := cost{what, f.usage()}
		for i := range c.values {
			c.values[i] = (c.values[i] - before[i]) / float64(rounds)
		}
		costs = append(costs, c)
	}
	heap := liveHeap()
	for i := range size.taskManagers {
		f.hosts = append(f.hosts, f.startHost(ctx, &running, fmt.Sprint("host-", i)))
	}
	s.await("the TaskManagers", func() bool { return len(must(f.server.GetCluster(ctx, nil)).Taskmanagers) == size.taskManagers })
	request := f.request("")
	request.Parallelism, request.CheckpointInterval = uint32(size.parallelism), durationpb.New(time.Hour)
	measure("submit all", 1, func() {
		for i := range size.jobs {
			request.Id, request.Name = newID(), fmt.Sprint("job-", i)
			must(f.server.Submit(ctx, request))
		}
	})
	// A dashboard, or `weir submit --wait`, watches a job.
	running.Go(func() { _ = f.server.WatchJob(&weirpb.JobRequest{Name: "job-0"}, watcher{ctx: ctx}) })

	workers := int64(size.running() * max(size.parallelism/slotsEach, 1))
	// The workers commit once after their start, and once for the first checkpoint.
	commits := 2 * workers
	awaitCommits := func(more int64) {
		commits += more
		s.await("commits", func() bool { return f.committed.Load() >= commits })
	}
	awaitCommits(0)
	checkpointAll := func() {
		f.sayInEachJob(&weirpb.Event{Event: &weirpb.Event_OutputWaits{OutputWaits: &weirpb.OutputWaits{}}})
		awaitCommits(workers)
	}
	for range 3 {
		checkpointAll()
	}
	measure("a quiet second", 1, func() { time.Sleep(time.Second) })
	measure("heartbeats", 20, func() {
		for _, h := range f.hosts {
			h.beat()
		}
	})
	measure("checkpoints", 4, checkpointAll)
	measure("statuses", 20, func() {
		list := must(f.server.ListJobs(ctx, nil))
		f.sent.Add(int64(proto.Size(list) + proto.Size(must(f.server.GetCluster(ctx, nil)))))
		for _, job := range list.Jobs {
			f.sent.Add(int64(proto.Size(must(f.server.GetJob(ctx, &weirpb.JobRequest{Name: job.Name})))))
		}
	})
	costs = append(costs, cost{"live heap", [5]float64{1: liveHeap() - heap}})
	measure("restarts", 1, func() {
		f.sayInEachJob(&weirpb.Event{Event: &weirpb.Event_Failure{Failure: &weirpb.Failure{Kind: weirpb.Failure_RETRYABLE}}})
		awaitCommits(workers)
	})
	restore := func(read func(storage.Storage, *weirpb.File, checkpoint.Share) (*checkpoint.Snapshot, error)) func() {
		return func() {
			w := f.hosts[0].deployed()[0]
			from := w.deploy.Restore
			must(read(storage.Sub(f.folders, from.Location.Folder), from.Manifest, w.share))
		}
	}
	measure("one worker's restore", 10, restore(func(s storage.Storage, m *weirpb.File, share checkpoint.Share) (*checkpoint.Snapshot, error) {
		return checkpoint.ReadShare(ctx, s, m, share)
	}))
	measure("the same without outlines", 10, restore(func(s storage.Storage, m *weirpb.File, _ checkpoint.Share) (*checkpoint.Snapshot, error) {
		return checkpoint.ReadSnapshot(ctx, s, m)
	}))
	return costs
}

// forget ends the JobManager and empties etcd, for the next measurement.
func (f *farm) forget() {
	_ = f.kill()
	client := v3client.New(f.etcd.Server)
	defer client.Close()
	must(client.Delete(f.Context(), "", clientv3.WithFromKey()))
}

func (f *farm) usage() [5]float64 {
	var process syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &process))
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return [5]float64{
		float64(process.Utime.Nano()+process.Stime.Nano()) / 1e6, float64(memory.TotalAlloc) / 1024,
		float64(f.sent.Load()) / 1024, float64(f.folders.calls.Load()), float64(f.folders.bytes.Load()) / 1024,
	}
}

// liveHeap is in KiB.
func liveHeap() float64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return float64(memory.HeapAlloc) / 1024
}

// sayInEachJob has the worker of each job's first subtask send an event.
func (f *farm) sayInEachJob(event *weirpb.Event) {
	var speakers []*simulatedWorker
	for _, h := range f.hosts {
		speakers = append(speakers, h.deployed()...)
	}
	for _, w := range speakers {
		if w.share.Subtasks[0] == 0 {
			w.say(event)
		}
	}
}

type watcher struct {
	weirpb.JobManager_WatchJobServer
	ctx context.Context
}

func (w watcher) Context() context.Context   { return w.ctx }
func (watcher) Send(*weirpb.JobStatus) error { return nil }

// meteredStorage counts calls and bytes. It keeps each job's folder in a memory of its own, so that a
// listing costs no more than the folder is large.
type meteredStorage struct {
	folders      sync.Map
	calls, bytes atomic.Int64
}

func (m *meteredStorage) folderOf(name string) storage.Storage {
	m.calls.Add(1)
	top, _, _ := strings.Cut(name, "/")
	folder, ok := m.folders.Load(top)
	if !ok {
		folder, _ = m.folders.LoadOrStore(top, storage.Memory())
	}
	return folder.(storage.Storage)
}

func (m *meteredStorage) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	m.bytes.Add(size)
	return m.folderOf(name).Put(ctx, name, r, size)
}

func (m *meteredStorage) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	r, err := m.folderOf(name).Get(ctx, name)
	return meteredReader{r, &m.bytes}, err
}

func (m *meteredStorage) List(ctx context.Context, prefix string) ([]storage.Object, error) {
	return m.folderOf(prefix).List(ctx, prefix)
}

func (m *meteredStorage) Delete(ctx context.Context, name string) error {
	return m.folderOf(name).Delete(ctx, name)
}

type meteredReader struct {
	io.ReadCloser
	bytes *atomic.Int64
}

func (r meteredReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.bytes.Add(int64(n))
	return n, err
}
