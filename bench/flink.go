package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

// flink makes runs of flink/flink.py and flink/nexmark.py. The zero value makes nil ones.
type flink struct {
	script, jars string
	sql          *sqlCluster
}

func findFlink(t cluster.T) flink {
	if *alone {
		return flink{}
	}
	for _, program := range []string{"java", "javac", "jar", "python3"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Logf("Weir runs alone: Flink needs a JDK and Python, and there is no %s.", program)
			return flink{}
		}
	}
	f := flink{filepath.Join(cluster.Root(t), "bench", "flink", "flink.py"), t.TempDir(), &sqlCluster{}}
	t.Cleanup(f.sql.stop)
	return f
}

func (f flink) speed(l load) run {
	return f.run(l, backendArgs(l), results.Rate, seconds, peakMemory)
}

func (f flink) pipeline(p pipeline, in *inputs) run {
	if f.script == "" {
		return nil
	}
	return func(t cluster.T) results.Figures {
		args, verify := p.prepare(t, in)
		output := f.call(t, p.scaled(), append(args, backendArgs(p.load)...))
		verify()
		return printedFigures(t, output, results.Rate, seconds, peakMemory)
	}
}

func backendArgs(l load) (args []string) {
	if l.diskMiB > 0 {
		args = []string{"--backend", "rocksdb", "--set", fmt.Sprintf("taskmanager.memory.managed.size=%dm", l.diskMiB)}
		if l.diskMiB < 1024 {
			// Whole indexes and filters would thrash so small a cache.
			args = append(args, "--set", "state.backend.rocksdb.memory.partitioned-index-filters=true")
		}
	}
	return args
}

func (f flink) checkpoints(l load, tuning ...string) run {
	return f.run(l, append(tuning, "--interval", "1s"), checkpointTime)
}

func (f flink) fault(kind string, tuning ...string) run {
	return f.run(endlessCount, append(tuning, "--interval", "1s", "--fault", kind, "--until", "recovered"), recoveryTime)
}

func (f flink) start() run {
	return f.run(endlessCount, []string{"--until", "started"}, startTime, idleMemory)
}

var endlessCount = load{workload: "count", records: endless, keys: million}

// run keeps the named figures, and checks the answer of a load that has one.
func (f flink) run(l load, args []string, names ...string) run {
	if f.script == "" {
		return nil
	}
	return func(t cluster.T) results.Figures {
		output := f.call(t, l, args)
		if l.records != endless {
			var got expected.Answer
			check(t, got.Add(output))
			l.verify(t, got)
		}
		return printedFigures(t, output, names...)
	}
}

func printedFigures(t cluster.T, output []byte, names ...string) results.Figures {
	var printed map[string]any
	check(t, json.Unmarshal(output, &printed))
	figures := results.Figures{}
	for _, name := range names {
		value, ok := printed[name].(float64)
		if !ok {
			t.Fatalf("flink.py gave no %s: %s", name, output)
		}
		figures[name] = value
	}
	return figures
}

func (f flink) call(t cluster.T, l load, args []string) []byte {
	f.sql.stop() // Two clusters would not fit in memory.
	var stdout, stderr bytes.Buffer
	size := []string{"--records", fmt.Sprint(l.records), "--keys", fmt.Sprint(l.keys)}
	cmd := exec.Command("python3", slices.Concat([]string{f.script, l.workload, "--jars", f.jars}, size, args)...)
	// In a group of its own it misses Ctrl-C, which would look like a failed run.
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &stdout, &stderr, &syscall.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	wait := sync.OnceValue(cmd.Wait)
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = wait()
	})
	if err := wait(); err != nil {
		t.Fatalf("flink.py: %v\n%s", err, lastOutput(&stderr))
	}
	return stdout.Bytes()
}

func lastOutput(b *bytes.Buffer) []byte { return b.Bytes()[max(0, b.Len()-4000):] }
