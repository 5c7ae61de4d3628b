package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

// loops compute each workload's digests with no Weir.
var loops = map[string]func(n size, emit func(uint64)){
	"count": func(n size, emit func(uint64)) { countBy(n, emit, func(key, _ uint64) uint64 { return key }) },
	"slow":  func(n size, emit func(uint64)) { countBy(n, emit, func(key, _ uint64) uint64 { return key }) },
	"visits": func(n size, emit func(uint64)) {
		countBy(n, emit, func(key, amount uint64) uint64 { return 8*key + amount%8 })
	},
	"words": func(n size, emit func(uint64)) {
		counts := map[uint64]uint64{}
		for j := range 10 * n.records {
			word := (mix(j) >> 8) % min(n.keys, 2<<(mix(j)%256%20))
			var hash uint64
			for _, c := range "w" + strconv.FormatUint(word, 10) {
				hash = 31*hash + uint64(c)
			}
			counts[word]++
			emit(digest(hash, counts[word]))
		}
	},
	"sliding": func(n size, emit func(uint64)) {
		sums := map[[2]uint64]uint64{}
		eachEvent(n, func(key, amount, at uint64) {
			for end := at/2000*2000 + 2000; end <= at+10_000; end += 2000 {
				sums[[2]uint64{key, end}] += amount
			}
		})
		for window, sum := range sums {
			emit(digest(digest(window[0], window[1]), sum))
		}
	},
	"session": func(n size, emit func(uint64)) {
		ends, sums := map[uint64]uint64{}, map[uint64]uint64{}
		eachEvent(n, func(key, amount, at uint64) {
			if end, open := ends[key]; open && at > end {
				emit(digest(digest(key, end), sums[key]))
				sums[key] = 0
			}
			ends[key], sums[key] = at+1999, sums[key]+amount
		})
		for key, end := range ends {
			emit(digest(digest(key, end), sums[key]))
		}
	},
}

func eachEvent(n size, take func(key, amount, at uint64)) {
	for i := range n.records {
		take((mix(i)>>1)%n.keys, i%1000, i/200*2)
	}
}

func countBy(n size, emit func(uint64), id func(key, amount uint64) uint64) {
	counts := map[uint64]uint64{}
	eachEvent(n, func(key, amount, _ uint64) {
		counts[id(key, amount)]++
		emit(digest(id(key, amount), counts[id(key, amount)]))
	})
}

func TestWorkloadsAgreeWithPlainLoopsAcrossARescale(t *testing.T) {
	for name, w := range workloads {
		t.Run(name, func(t *testing.T) {
			n := size{records: 300_000, keys: 30_000}
			if name == "slow" || name == "words" {
				n.records = 5000
			}
			var want totals
			loops[name](n, func(d uint64) { want = totals{want.Outputs + 1, want.Sum + d} })

			out := t.TempDir()
			graph, err := stream.Compile(name, func(job *stream.Job) { build(job, w, n, out) })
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

func totalsIn(t *testing.T, dir string) (all totals) {
	files, err := filepath.Glob(dir + "/*.jsonl")
	must(t, err)
	for _, name := range files {
		text, err := os.ReadFile(name)
		must(t, err)
		for line := range strings.Lines(string(text)) {
			var r result
			must(t, json.Unmarshal([]byte(line), &r))
			sum, err := strconv.ParseUint(r.Checksum, 16, 64)
			must(t, err)
			all = totals{all.Outputs + r.Outputs, all.Sum + sum}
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
