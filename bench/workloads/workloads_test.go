package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

func TestWorkloadsAgreeWithPlainLoopsAcrossARescale(t *testing.T) {
	for name, w := range workloads {
		t.Run(name, func(t *testing.T) {
			n := size{records: 300_000, keys: 30_000, payload: 20}
			if name == "slow" || name == "words" {
				n.records = 5000
			}
			want := expected.Of(name, n.records, n.keys)

			out := t.TempDir()
			graph, err := jobtest.Compile(name, func(job *stream.Job) { build(job, w, n, out) })
			must(t, err)
			run := local.NewRun(local.Options{Dir: t.TempDir(), Storage: storage.Memory(), Memory: 64 << 20, Interval: time.Hour, Now: time.Now, Log: zap.NewNop()})
			first := run.Start(graph, 2, weirpb.Backend_HEAP)
			for range 2 {
				_ = first.Checkpoint(weirpb.Barrier_PERIODIC) // it may have ended by now
			}
			first.Kill()
			must(t, run.Start(graph, 3, weirpb.Backend_HEAP).Wait())
			if got := totalsIn(t, out); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestMixIsSplitMix64(t *testing.T) {
	if got := mix(0); got != 0xE220A8397B1DCDAF {
		t.Errorf("got %#x", got)
	}
}

func totalsIn(t *testing.T, dir string) (all expected.Answer) {
	files, err := filepath.Glob(dir + "/*.jsonl")
	must(t, err)
	for _, name := range files {
		text, err := os.ReadFile(name)
		must(t, err)
		for line := range strings.Lines(string(text)) {
			must(t, all.Add([]byte(line)))
		}
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
