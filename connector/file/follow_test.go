package file

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
)

// commitsOnRequest takes checkpoints until the lines are committed.
func (r *rig) commitsOnRequest(want ...string) {
	r.Helper()
	r.until("the lines are committed", func() bool { r.checkpoint(); return len(r.committed()) >= len(want) })
	same(r, r.committed(), want)
}

func TestTheEndOfARotatedLogIsCommittedWithoutWaitingForTheInterval(t *testing.T) {
	r := newRig(t)
	r.run.Interval = time.Hour
	r.copyLines(r.write("log", "1\n"), Follow(often))
	r.start(1).commitsOnRequest("1")
	r.append("log", "2\n")
	r.rename("log", "log.1")
	r.write("log", "")
	must(t, os.Remove(r.path("log.1")))
	r.until("the deleted log's last line is committed", func() bool { return slices.Contains(r.committed(), "2") })
	r.start(1).append("log", "3\n")
	r.commitsOnRequest("1", "2", "3")
}

// blockCheckpoints is a sink that keeps checkpoints from completing while the flag is set.
func blockCheckpoints(blocked *atomic.Bool) stream.Sink[string] {
	return func(s *stream.Subtask) func(string) error {
		s.OnCheckpoint(func(c stream.Checkpoint) error {
			if blocked.Load() {
				c.Await(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
			}
			return nil
		})
		return func(string) error { return nil }
	}
}

func TestALogIsDeletedAndTheWorkerCrashesBeforeTheNextCheckpoint(t *testing.T) {
	for name, more := range map[string]string{"all was in a checkpoint": "", "two lines were not": "2\n3\n"} {
		t.Run(name, func(t *testing.T) {
			var blocked atomic.Bool
			r := newRig(t)
			r.write("log", "1\n")
			r.build = func(job *stream.Job) {
				lines := stream.Read(job, "in", Lines(r.path("log"), Follow(often)))
				lines.Write("out", LineSink(r.out))
				lines.Write("block", blockCheckpoints(&blocked))
			}
			r.start(2).commits("1")
			blocked.Store(true)
			r.append("log", more)
			r.rename("log", "log.1")
			r.write("log", "new\n")
			must(t, os.Remove(r.path("log.1")))
			r.until("the reader has seen the deletion", func() bool {
				notes, _ := filepath.Glob(r.run.Dir + "/copies/notes/*/*")
				return len(notes) > 0
			})
			r.crash()
			blocked.Store(false)
			if more != "" {
				r.start(1).fails(r.path("log"), "lines 2 to 3 are lost")
			}
			r.start(1).commits("1", "new")
		})
	}
}

func TestRereadTruncatedGoesOnAfterEveryTruncation(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.write("log", "the first\n"), Follow(often), RereadTruncated())
	r.start(1).commits("the first")
	r.write("log", "second\n")
	r.commits("the first", "second")
	r.write("log", "3\n")
	r.commits("the first", "second", "3")
}

// replaceReusingInode deletes an input file, and makes another that has its inode.
func (r *rig) replaceReusingInode(name, contents string) {
	r.Helper()
	old, err := os.Stat(r.path(name))
	must(r, err)
	must(r, os.Remove(r.path(name)))
	for i := range 1000 {
		spare := r.write(".spare"+string(rune('a'+i)), contents)
		info, err := os.Stat(spare)
		must(r, err)
		if os.SameFile(info, old) {
			must(r, os.Rename(spare, r.path(name)))
			return
		}
	}
	r.Skip("this file system does not give the inode to a new file")
}

func TestANewLogThatReusesAnInodeHidesNoLoss(t *testing.T) {
	for name, start := range map[string]string{"empty": "", "with the same start": "started\n"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.write("log", start)
			r.copyLines(r.in, Follow(often))
			r.start(1).awaitListings()
			r.crash()
			r.append("log", "never read\n")
			r.replaceReusingInode("log", "started\nnew\n")
			r.start(1).fails(r.path("log"), "it is gone")
			want := []string{"started", "new"}
			if start != "" {
				want = append(want, "started")
			}
			r.start(1).settlesOn(want...)
		})
	}
}

func TestASkipCoversOneEvent(t *testing.T) {
	for name, mishap := range map[string]func(r *rig){
		"gone": func(r *rig) {
			r.write(".new", "")
			r.rename(".new", "log")
		},
		"truncated": func(r *rig) { r.write("log", "") },
		"a bad line in the same place": func(r *rig) {
			r.append("log", "\xff\n")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.write("log", "")
			r.copyLines(r.in, Follow(often))
			r.start(1)
			var want []string
			for _, line := range []string{"1", "2", "3"} {
				r.append("log", line+"\n")
				want = append(want, line)
				r.settlesOn(want...)
				r.crash()
				mishap(r)
				r.start(1).fails(r.path("log"))
				r.start(1).awaitListings()
				if name == "a bad line in the same place" {
					r.rename("log", "log."+line)
					r.awaitListings()
				}
			}
		})
	}
}

func TestARotatedLogThatWasClosedIsReadOnWhenItGrows(t *testing.T) {
	r := newRig(t)
	path := r.write("log", "1\n")
	info, err := os.Stat(path)
	must(t, err)
	if stampOf(path, info).Born == 0 {
		t.Skip("this file system keeps no time of birth")
	}
	r.copyLines(path, Follow(often), impatient)
	r.start(1).commits("1")
	r.append("log", "closed") // A line with no end is read only as the file is closed.
	r.rename("log", "log.1")
	r.commits("1", "closed")
	r.append("log.1", "\n2\n")
	r.commits("1", "closed", "2")
	r.crash()
	r.rename("log.1", "log.2")
	r.append("log.2", "3\n")
	r.start(2).commits("1", "closed", "2", "3")
}
