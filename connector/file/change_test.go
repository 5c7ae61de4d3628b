package file

import (
	"os"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/weirstream/weir/stream"
)

const often = 2 * time.Millisecond

func impatient(c *sourceConfig) { c.settle, c.retire = 0, 0 }

func TestHalfALineAtACheckpointIsReadOnceAndWhole(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.write("log", "one\r\ntw"), Follow(often))
	r.start(1).commits("one")
	r.checkpoint()
	r.start(2).append("log", "o\r")
	r.checkpoint()
	r.start(3).append("log", "\nthree\n")
	r.commits("one", "two", "three")
}

func TestFollowingCSVInUTF16KeepsTheHeaderAndHalfARow(t *testing.T) {
	type note struct{ ID, Text string }
	const start = "id;text\n1;a\n2;\"b\n"
	encode := utf16(unicode.LittleEndian)
	whole, cut := encode(start+"c\"\n"), len(encode(start))
	r := newRig(t)
	path := r.write("notes", whole[:cut])
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", CSV[note](path, Follow(often))).Write("out", JSONSink[note](r.out))
	}
	r.start(1).commits(`{"ID":"1","Text":"a"}`)
	r.append("notes", whole[cut:cut+1])
	r.start(2).checkpoint()
	r.append("notes", whole[cut+1:])
	r.commits(`{"ID":"1","Text":"a"}`, `{"ID":"2","Text":"b\nc"}`)
}

func TestAFollowedFileIsRotated(t *testing.T) {
	for _, pattern := range []string{"log", "log*"} {
		t.Run(pattern, func(t *testing.T) {
			r := newRig(t)
			rotate := func(to, last, first string) {
				must(t, os.Rename(r.path("log"), r.path(to)))
				r.append(to, last)
				r.append("log", first)
			}
			r.write("log", "1\n")
			r.copyLines(r.path(pattern), Follow(often))
			r.start(2).commits("1")
			rotate("log.1", "2\n", "3\n")
			r.commits("1", "2", "3")
			r.crash()
			rotate("log.2", "4\n", "5\n")
			r.start(3).commits("1", "2", "3", "4", "5")
		})
	}
}

func TestAFollowedFileThatLeavesIsReadToItsEnd(t *testing.T) {
	for name, leave := range map[string]func(string) error{
		"deleted": os.Remove,
		"moved":   func(path string) error { return os.Rename(path, path+".old") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.copyLines(r.write("log", "1\nno end"), Follow(often), impatient)
			r.start(1).commits("1")
			must(t, leave(r.path("log")))
			r.commits("1", "no end")
			r.write("log", "1\nnew\n")
			r.commits("1", "no end", "1", "new")
		})
	}
}

func TestAFollowedFileThatGrewOutOfSightIsNotMissedOnceDeleted(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.write("log", "1\n"), Follow(often))
	r.start(1).commits("1")
	must(t, os.Rename(r.path("log"), r.path("old")))
	r.write("log", "2\n")
	r.append("old", "3")
	must(t, os.Remove(r.path("old")))
	r.commits("1", "2", "3")
	r.start(2).append("log", "4\n")
	r.checkpoint()
	r.commits("1", "2", "3", "4")
}

func TestAFollowedFileIsTruncated(t *testing.T) {
	for name, contents := range map[string]string{"shorter": "new\n", "longer": "new, and longer than before\n"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.copyLines(r.write("log", "the old line\n"), Follow(often))
			r.start(1).commits("the old line")
			r.write("log", contents)
			wantError(t, r.wait(), r.path("log"), "truncated")
			r.start(2).fails(r.path("log"), "truncated")
			r.start(2).commits("the old line", contents[:len(contents)-1])
		})
	}
}

func TestAFollowedFileVanishesWhileTheJobIsDown(t *testing.T) {
	r := newRig(t)
	r.write("a", "1\n")
	r.write("b", "2\n")
	r.copyLines(r.in, Follow(often))
	r.start(1).commits("1", "2")
	r.crash()
	must(t, os.Remove(r.path("a")))
	r.start(1).fails(r.path("a"), "it is gone")
	r.start(1).append("b", "3\n")
	r.commits("1", "2", "3")
}

func TestACompressedFileIsNotFollowed(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.write("log.1.gz", gzipped("old\n")), Follow(often))
	r.start(1).fails("log.1.gz", "cannot be followed")
}

func TestWatchReadsEachNewFileOnceWhateverItsDate(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.in, Watch(often), impatient, rangesOf(4))
	r.start(2).checkpoint()
	r.write("new", "")
	r.append("new", "1\n2\n")
	r.commits("1", "2")
	r.drop("old", gzipped("3\n"))
	r.commits("1", "2", "3")
	r.stop()
	r.drop("a", "4\n5\n6\n7")
	r.append("new", "8\n9\n")
	r.start(3).commits("1", "2", "3", "4", "5", "6", "7", "8", "9")
}

func TestWatchTakesAFileThatComesBackChangedAsNew(t *testing.T) {
	r := newRig(t)
	r.drop("daily", "monday\n")
	r.copyLines(r.in, Watch(often))
	r.start(1).commits("monday")
	r.drop("marker", "x\n") // once this is read, so is all before it
	r.commits("monday", "x")
	must(t, os.Remove(r.path("daily")))
	r.drop("later marker", "y\n")
	r.commits("monday", "x", "y")
	r.drop("last marker", "z\n")
	r.commits("monday", "x", "y", "z")
	r.drop("daily", "tuesday\n")
	r.commits("monday", "x", "y", "z", "tuesday")
}

// stopHalfway stops a job that has read the file "done", and a part of "half".
func stopHalfway(t *testing.T) (r *rig, lines []string) {
	r, lines = newRig(t), numbered(2000)
	r.write("done", "first\nsecond")
	r.write("half", joined(lines))
	r.copyLines(r.in, Rate(200))
	r.start(1).until("a part is read", func() bool { return len(r.committed()) > 3 })
	r.stop()
	r.copyLines(r.in, rangesOf(100))
	return r, append(lines, "first", "second")
}

func TestAFileThatGrewOrWasCopiedWhileTheJobWasDownGoesOn(t *testing.T) {
	r, want := stopHalfway(t)
	r.drop("half", joined(append(numbered(2000), "more")))
	r.append("done", "\r\nthird\n")
	r.write("new", "new\n")
	r.start(2).finish()
	same(t, r.committed(), append(want, "more", "third", "new"))
}

func TestAFileThatWasRenamedWhileTheJobWasDownGoesOn(t *testing.T) {
	r, want := stopHalfway(t)
	r.rename("done", "done.1")
	r.rename("half", "done")
	r.start(3).finish()
	same(t, r.committed(), want)
}

func TestAPathMayBeGoneOnceItIsReadButANewOneMustExist(t *testing.T) {
	r := newRig(t)
	r.drop("a", "1\n")
	r.copyLines(r.in, Watch(often))
	r.start(1).commits("1")
	r.drop("b", "2\n") // once this is read, "a" is finished
	r.commits("1", "2")
	r.stop()
	must(t, os.Remove(r.path("a")))
	r.copyLines(r.path("typo"))
	r.start(2).fails("typo does not exist")
	r.copyLines(r.path("a"))
	r.start(2).finish()
}

func TestAFileThatChangedWhileTheJobWasDownIsNamed(t *testing.T) {
	for name, test := range map[string]struct {
		change       func(*rig)
		file, phrase string
	}{
		"truncated":         {func(r *rig) { r.write("half", "x\n") }, "half", "truncated, replaced or rewritten"},
		"rewritten":         {func(r *rig) { r.drop("half", "X"+joined(numbered(2000))[1:]) }, "half", "truncated, replaced or rewritten"},
		"read and replaced": {func(r *rig) { r.drop("done", "FIRST\nSECOND") }, "done", "truncated, replaced or rewritten"},
		"last line grew":    {func(r *rig) { r.append("done", "ary\n") }, "done", "use Follow"},
		"removed":           {func(r *rig) { must(r, os.Remove(r.path("half"))) }, "half", "it is gone"},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := stopHalfway(t)
			test.change(r)
			r.start(2).fails(r.path(test.file), test.phrase)
			r.start(2).finish()
		})
	}
}

func TestAFileThatIsEditedWhileItIsReadIsNamed(t *testing.T) {
	r, edited := newRig(t), false
	r.drop("a", joined(numbered(10)))
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", Lines(r.path("a"))).Write("out", func(*stream.Subtask) func(string) error {
			return func(string) error {
				if edited {
					return nil
				}
				edited = true
				return os.WriteFile(r.path("a"), []byte("L"+joined(numbered(10))[1:]), 0o600)
			}
		})
	}
	r.start(1).fails(r.path("a"), "it changed")
}
