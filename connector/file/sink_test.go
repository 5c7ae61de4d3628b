package file

import (
	"context"
	"errors"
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
	"github.com/weirstream/weir/taskmanager/local"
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

// hooked is a store that calls functions before it checks a pending file, and around the file's move to its name.
type hooked struct {
	store
	before func(ctx context.Context) error
	around func(ctx context.Context, move func() error) error
}

func (h hooked) prepare(ctx context.Context, file pendingFile) (func(context.Context) error, error) {
	if h.before != nil {
		return nil, h.before(ctx)
	}
	publish, err := h.store.prepare(ctx, file)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		return h.around(ctx, func() error { return publish(context.WithoutCancel(ctx)) })
	}, nil
}

// followLog makes the job one that follows the file "log", and lets a test adjust each of the sink's subtasks.
func (r *rig) followLog(adjust func(*writer)) {
	r.append("log", "")
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", Lines(r.path("log"), Follow(often))).Write("out", adjustedSink(r.out, adjust))
	}
}

func adjustedSink(dir string, adjust func(*writer)) stream.Sink[string] {
	return func(s *stream.Subtask) func(string) error {
		files, root, _ := storeOf(dir)
		w := newWriter(s, loggedIn(files, s), dir, root, layout{extension: ".txt", pieceBytes: flushBytes}, rolling{})
		adjust(w)
		return func(line string) error { return w.write("", []byte(line+"\n")) }
	}
}

// hookMoves makes the job one that follows the file "log", with a hook around each commit of a file.
func (r *rig) hookMoves(around func(ctx context.Context, move func() error) error) {
	r.followLog(func(w *writer) { w.files = hooked{store: w.files, around: around} })
}

// A moment is a point in the commit of a file.
type moment int

const (
	beforeCommit moment = iota
	beforeMove
	afterMove
)

// crashInCommit adds a line to "log", and crashes the job while it commits a file.
func (r *rig) crashInCommit(line string, at moment) {
	r.Helper()
	var reached atomic.Bool
	hang := func(ctx context.Context) error {
		reached.Store(true)
		<-ctx.Done()
		return ctx.Err()
	}
	r.hookMoves(func(ctx context.Context, move func() error) error {
		if at == afterMove {
			must(r, move())
		}
		return hang(ctx)
	})
	if at == beforeCommit {
		r.followLog(func(w *writer) { w.files = hooked{store: w.files, before: hang} })
	}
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
	must(r, err)
	if len(found) == 0 {
		r.Fatalf("there is no %s to remove", pattern)
	}
	for _, file := range found {
		must(r, files.remove(r.Context(), file.name))
	}
}

// commitCases run on a folder here, and on a bucket in TestS3Commits.
var commitCases = map[string]func(*rig){
	"a worker dies before it commits, and its successor while committing": func(r *rig) {
		r.crashInCommit("1\n", beforeMove)
		same(r, r.committed(), nil)
		r.crashInCommit("", afterMove)
		r.start(3).append("log", "2\n")
		r.commits("1", "2")
	},
	"a pending file is lost": func(r *rig) {
		r.crashInCommit("1\n", beforeCommit)
		r.removeAll(".*.pending")
		r.start(1).fails("2 bytes of output are lost", r.out)
		r.start(1).append("log", "2\n")
		r.commits("2")
	},
	"a worker dies in its commit, and a reader takes the file": func(r *rig) {
		r.crashInCommit("1\n", afterMove)
		same(r, r.takeAll(), []string{"1"})
		r.start(1).append("log", "2\n")
		r.commits("2")
	},
	"a paused attempt wakes after a reader has taken its file": func(r *rig) {
		paused := make(chan func() error, 1)
		r.hookMoves(func(ctx context.Context, move func() error) error {
			paused <- move
			<-ctx.Done()
			return ctx.Err()
		})
		r.append("log", "1\n")
		r.start(1).until("a commit is under way", func() bool { return len(paused) > 0 })
		r.copyLines(r.path("log"), Follow(often))
		r.start(1).commits("1")
		r.takeAll()
		_ = (<-paused)()
		same(r, r.committed(), nil)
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
			r.until("the line is in a file", func() bool {
				// The files are only counted, since one may be being written.
				return len(slices.DeleteFunc(hiddenIn(r, r.out), func(name string) bool { return !strings.HasSuffix(name, ".pending") })) == i
			})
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
	first.crashInCommit("1\n", beforeCommit)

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

func TestThousandsOfFoldersGetOneFileEach(t *testing.T) {
	const folders, rounds = manyDrafts + 100, 3
	var lines []string
	for i := range folders * rounds {
		lines = append(lines, fmt.Sprint(i%folders))
	}
	var dir string
	got, _ := writeAll(t, lines, func(out string) stream.Sink[string] {
		dir = out
		return LineSink(out, ByFolder(func(line string) string { return line }))
	})
	same(t, got, lines)
	if files, _ := filepath.Glob(dir + "/*/*.txt"); len(files) != folders {
		t.Errorf("%d folders have %d files", folders, len(files))
	}
}

// otherDisk gives the output folder's path another, empty folder, and returns the call that brings the first back.
func (r *rig) otherDisk() (back func()) {
	must(r, os.Rename(r.out, r.out+".first"))
	must(r, os.Mkdir(r.out, 0o700))
	return func() {
		must(r, os.Remove(r.out)) // which fails if the job has written there
		must(r, os.Rename(r.out+".first", r.out))
	}
}

func TestAJobDoesNotGoOnInAnotherDisksFolder(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.write("log", "1\n"), Follow(often))
	r.start(2).commits("1")
	r.checkpoint()
	r.stop() // with nothing left to commit
	back := r.otherDisk()
	r.append("log", "2\n")
	err := r.start(1).wait()
	wantError(t, err, r.out, "earlier output")
	if failure, _ := errors.AsType[local.FailureError](err); !failure.Host {
		t.Error("the job would not try another host")
	}
	back()
	r.start(1).commits("1", "2")

	for _, line := range []string{"3", "4"} { // A skip covers one move.
		r.checkpoint()
		r.stop()
		must(t, errors.Join(os.RemoveAll(r.out), os.Mkdir(r.out, 0o700)))
		r.append("log", line+"\n")
		r.start(1).fails("earlier output")
		r.start(1).commits(line)
	}
}

func TestAJobDoesNotFinishWithItsLastFileOnAnotherDisk(t *testing.T) {
	r := newRig(t)
	r.run.Interval = time.Hour
	r.copyLines(r.write("log", "1\n"))
	r.start(1).finish()
	r.otherDisk()
	r.start(1).fails("2 bytes of output are lost")
}

func TestWhatAPausedWorkerLeavesIsGoneWhenTheJobFinishes(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.write("log", joined(numbered(100))), Rate(200))
	r.start(1).checkpoint()
	first := strings.Split(hiddenIn(t, r.out)[0], "-000-")[0]
	r.start(1).checkpoint()
	must(t, os.WriteFile(filepath.Join(r.out, first+"-000-00000099.txt.pending"), []byte("late\n"), 0o600))
	r.finish()
	equal(t, hiddenIn(t, r.out), nil)
}

func TestWhatAPausedWorkerLeavesIsSweptWhileTheJobRuns(t *testing.T) {
	r := newRig(t)
	r.followLog(func(w *writer) { w.sweepEvery = often })
	r.start(1).checkpoint()
	late := filepath.Join(r.out, strings.Split(hiddenIn(t, r.out)[0], "-000-")[0]+"-000-00000099.txt.pending")
	r.start(1).checkpoint()
	must(t, os.WriteFile(late, []byte("late\n"), 0o600))
	r.until("it is swept", func() bool { return len(hiddenIn(t, r.out)) == 1 })
}
