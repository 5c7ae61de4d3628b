package file

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

func from[T any](job *stream.Job, records []T) stream.Stream[T] {
	return stream.Read(job, "in", generator.New(uint64(len(records)), func(i uint64) T { return records[i] }))
}

// writeAll runs a sink, and returns the lines that it commits and its rejects.
func writeAll[T any](t *testing.T, records []T, sink func(dir string) stream.Sink[T]) (lines []string, rejects []stream.Reject) {
	t.Helper()
	r := newRig(t)
	r.run.Interval = time.Hour
	r.build = func(job *stream.Job) {
		bad := stream.NewSide[stream.Reject](job)
		from(job, records).Write("out", sink(r.out), stream.RejectsTo(bad))
		bad.Stream().Write("bad", collect(&rejects))
	}
	r.start(1).finish()
	return r.committed(), rejects
}

// hooked is a store that calls a function around each move.
type hooked struct {
	store
	around func(ctx context.Context, move func() error) error
}

func (h hooked) move(ctx context.Context, from entry, to string) error {
	return h.around(ctx, func() error { return h.store.move(context.WithoutCancel(ctx), from, to) })
}

// hookMoves makes the job one that follows the file "log", with a hook around each commit of a file.
func (r *rig) hookMoves(around func(ctx context.Context, move func() error) error) {
	r.append("log", "")
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", Lines(r.path("log"), Follow(often))).Write("out", func(s *stream.Subtask) func(string) error {
			files, root, _ := storeOf(r.out)
			w := newWriter(s, hooked{files, around}, root, ".txt", nil)
			return func(line string) error { return w.write("", []byte(line+"\n")) }
		})
	}
}

// crashInCommit adds a line to "log", and crashes the job just before or after it commits a file.
func (r *rig) crashInCommit(line string, after bool) {
	r.Helper()
	var reached atomic.Bool
	r.hookMoves(func(ctx context.Context, move func() error) error {
		if after {
			must(r, move())
		}
		reached.Store(true)
		<-ctx.Done()
		return ctx.Err()
	})
	r.append("log", line)
	r.start(2).until("a commit is under way", reached.Load)
	r.crash()
	r.copyLines(r.path("log"), Follow(often))
}

func (r *rig) removeAll(pattern string) {
	r.Helper()
	files, name, err := storeOf(r.out + "/" + pattern)
	must(r, err)
	found, err := files.find(r.Context(), name)
	if must(r, err); len(found) == 0 {
		r.Fatalf("there is no %s to remove", pattern)
	}
	for _, file := range found {
		must(r, files.remove(r.Context(), file.name))
	}
}

// commitCases run on a folder here, and on a bucket in TestS3Commits.
var commitCases = map[string]func(*rig){
	"a worker dies before it commits, and its successor while committing": func(r *rig) {
		r.crashInCommit("1\n", false)
		same(r, r.committed(), nil)
		r.crashInCommit("", true)
		r.start(3).append("log", "2\n")
		r.commits("1", "2")
	},
	"a pending file is lost": func(r *rig) {
		r.crashInCommit("1\n", false)
		r.removeAll(".*.pending")
		r.start(1).fails("2 bytes of output are lost", r.out)
		r.start(1).append("log", "2\n")
		r.commits("2")
	},
	"a reader takes a committed file away": func(r *rig) {
		r.run.Interval = time.Hour
		r.copyLines(r.write("log", "1\n"), Follow(often))
		r.start(1).until("a file is committed", func() bool { r.checkpoint(); return len(r.committed()) > 0 })
		r.crash()
		r.removeAll("*.txt")
		r.run.Interval = often
		r.start(2).append("log", "2\n")
		r.commits("2")
	},
	"a reader takes the last file before the job is recorded as finished": func(r *rig) {
		r.run.Interval = time.Hour
		r.copyLines(r.write("log", "1\n"))
		r.start(1).finish()
		r.removeAll("*.txt")
		r.start(1).fails("unless a reader took them")
		r.start(1).finish()
		same(r, slices.Concat(r.committed(), hiddenIn(r, r.out)), nil)
	},
	"a paused attempt wakes in its commit": func(r *rig) {
		paused := make(chan func() error, 1)
		r.hookMoves(func(ctx context.Context, move func() error) error {
			paused <- move
			<-ctx.Done()
			return ctx.Err()
		})
		r.append("log", "1\n")
		r.start(1).until("a commit is under way", func() bool { return len(paused) > 0 })
		r.copyLines(r.path("log"), Follow(often))
		r.start(2).append("log", "2\n")
		r.commits("1", "2")
		_ = (<-paused)()
		r.commits("1", "2")
	},
	"a slow commit has two checkpoints behind it": func(r *rig) {
		r.hookMoves(func(ctx context.Context, _ func() error) error {
			<-ctx.Done()
			return ctx.Err()
		})
		r.start(1)
		for i := 1; i <= 3; i++ {
			r.append("log", fmt.Sprintln(i))
			r.until("the line is in a file", func() bool { return len(linesIn(r, r.out+"/.*.pending")) == i })
		}
		r.copyLines(r.path("log"), Follow(often))
		r.start(1).commits("1", "2", "3")
		equal(r, r.committed(), []string{"1", "2", "3"})
	},
}

func TestCommits(t *testing.T) {
	for name, test := range commitCases {
		t.Run(name, func(t *testing.T) { test(newRig(t)) })
	}
}

func TestAnotherRunInTheSameFolderIsLeftAlone(t *testing.T) {
	first, second := newRig(t), newRig(t)
	first.crashInCommit("1\n", false)

	second.out = first.out
	second.copyLines(second.write("log", "1\n"), Follow(often))
	second.start(2).commits("1")
	second.start(2).checkpoint() // which sweeps
	first.start(2).commits("1", "1")
}

func TestASweepRemovesWhatEarlierAttemptsLeft(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.write("log", "1\n"), Follow(often))
	r.start(1).commits("1")
	r.stop()
	name := func(attempt string) string {
		return strings.Replace(hiddenIn(t, r.out)[0], "-0001-000-1.receipt", attempt+"-000-00000009.txt.pending", 1)
	}
	earlier, later := name("-0001"), name("-0003")
	for _, name := range []string{earlier, later} {
		must(t, os.WriteFile(filepath.Join(r.out, name), []byte("never committed\n"), 0o600))
	}
	r.start(1).checkpoint()
	if left := hiddenIn(t, r.out); len(left) != 2 || !slices.Contains(left, later) {
		t.Errorf("%q are left, where a receipt and the later attempt's file should be", left)
	}
}

func TestAFolderThatDiffersBetweenHostsIsRefused(t *testing.T) {
	r := newRig(t)
	r.build = func(job *stream.Job) {
		from(job, numbered(10)).Write("out", func(s *stream.Subtask) func(string) error {
			return LineSink(fmt.Sprint(r.out, "/host", s.Index()/2))(s)
		})
	}
	r.start(3).fails("is not the same on every host")
	if r.run.Last() != nil {
		t.Error("a checkpoint completed")
	}
}

func TestAnOutputThatIsNoFolderIsNamed(t *testing.T) {
	r := newRig(t)
	r.out = r.write("file", "1\n")
	r.copyLines(r.out)
	r.start(1).fails("cannot write to the output folder " + r.out)
}

func TestFoldersStayInsideTheOutput(t *testing.T) {
	good := []string{"", "a", "2026/03/14", "day=é"}
	bad := []string{"..", "../x", "a/../../x", "/tmp", "a//b", "a/", ".", ".git", "a/.b", `..\x`, "a\x00", "\xff", strings.Repeat("x", 256), strings.Repeat("x/", 300) + "x"}
	var dir string
	lines, rejects := writeAll(t, slices.Concat(bad, good), func(out string) stream.Sink[string] {
		dir = out
		return LineSink(out, ByFolder(func(s string) string { return s }))
	})
	same(t, lines, good)
	if len(rejects) != len(bad) {
		t.Errorf("%d of %d bad folders were rejected", len(rejects), len(bad))
	}
	for _, folder := range good[1:] {
		equal(t, linesIn(t, filepath.Join(dir, folder)), []string{folder})
	}
}

func TestManyFoldersGetOneFileEachAndFewAreOpen(t *testing.T) {
	const folders, rounds = 3 * maxOpen, 40
	var lines []string
	for i := range folders * rounds {
		lines = append(lines, fmt.Sprintf("%03d %10000d", i%folders, i))
	}
	descriptors := func() int {
		open, err := os.ReadDir("/dev/fd")
		must(t, err)
		return len(open)
	}
	var dir string
	before, most := descriptors(), 0
	got, _ := writeAll(t, lines, func(out string) stream.Sink[string] {
		dir = out
		return LineSink(out, ByFolder(func(line string) string {
			if strings.HasPrefix(line, "000") {
				most = max(most, descriptors())
			}
			return line[:3]
		}))
	})
	slices.Sort(lines)
	files, _ := filepath.Glob(dir + "/*/*.txt")
	if !slices.Equal(got, lines) || len(files) != folders || most-before > maxOpen+10 {
		t.Errorf("got %d of %d lines in %d files, with %d open at once", len(got), len(lines), len(files), most-before)
	}
}

func TestARecordThatCannotBeWrittenFailsTheJobUntilItIsSkipped(t *testing.T) {
	type reading struct{ Value *float64 }
	r := newRig(t)
	r.build = func(job *stream.Job) {
		from(job, []reading{{new(1.0)}, {new(math.NaN())}, {nil}}).Write("out", JSONSink[reading](r.out))
	}
	r.start(1).fails("{Value:NaN}", "unsupported value")
	r.start(2).finish()
	same(t, r.committed(), []string{`{"Value":1}`, `{"Value":null}`})
}

func TestLineSinkRejectsALineEnd(t *testing.T) {
	lines, rejects := writeAll(t, []string{"a", "b\nc", "d\r"}, func(dir string) stream.Sink[string] { return LineSink(dir) })
	equal(t, lines, []string{"a"})
	if len(rejects) != 2 || string(rejects[0].Data) != "b\nc" {
		t.Errorf("got the rejects %v", rejects)
	}
}
