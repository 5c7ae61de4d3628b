package file

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/weirstream/weir/internal/s3test"
	"github.com/weirstream/weir/stream"
)

// firstPosition and firstStamp are the types that the first release stored. Never change them.
type firstPosition struct {
	Path                       string
	Stamp                      firstStamp
	From, Until, Offset, Lines int64
	Tail                       uint64
	MidLine, Done, Returned    bool
}

type firstStamp struct {
	Size     int64
	ETag     string
	Modified int64
	Inode    uint64
}

// firstReader leaves its splits in a snapshot, as the first release would have.
type firstReader []stream.Split[firstPosition]

func (f firstReader) List(_ context.Context, listing *stream.Listing[firstPosition]) error {
	for _, sp := range f {
		listing.Add(sp)
	}
	return nil
}

func (firstReader) Read(ctx context.Context, sp stream.Split[firstPosition], _ *stream.Output[string, firstPosition]) error {
	if !sp.Position.Done {
		<-ctx.Done()
	}
	return nil
}

// firstSplit writes a file, and returns the first release's split of a part of it, read up to an offset.
func (r *rig) firstSplit(name, text string, index int, size, offset int64) stream.Split[firstPosition] {
	info, err := os.Stat(r.path(name))
	if err != nil {
		r.drop(name, text)
		info, err = os.Stat(r.path(name))
	}
	must(r, err)
	stamp, from := stampOf(r.path(name), info), max(int64(index)*size-1, 0)
	until := int64(index+1) * size
	return stream.Split[firstPosition]{Name: r.path(name), Index: index, Endless: true, Position: firstPosition{
		Path: r.path(name), Stamp: firstStamp{Size: stamp.Size, Modified: stamp.Modified, Inode: stamp.Inode},
		From: from, Until: until, Offset: offset, Tail: xxh3.HashString(text[max(from, offset-256):offset]),
		Done: offset >= min(until, stamp.Size),
	}}
}

func TestPositionsOfTheFirstReleaseGoOn(t *testing.T) {
	for name, options := range map[string][]Option{"once": nil, "Watch": {Watch(often), impatient}, "Follow": {Follow(often)}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			splits := firstReader{
				r.firstSplit("half", "h1\nh2\n", 0, wholeFile, 3),
				r.firstSplit("grown", "g1\n", 0, wholeFile, 3),
				r.firstSplit("renamed", "r1\nr2\n", 0, wholeFile, 3),
			}
			want := []string{"h2", "g2", "r2"}
			if name == "Follow" {
				for i := range splits {
					splits[i].Name, splits[i].Position.Done = fmt.Sprint("inode ", splits[i].Position.Stamp.Inode), false
				}
			} else {
				const ranges = "a1\na2\na3\na4\n"
				splits = append(splits, r.firstSplit("done", "d1\n", 0, wholeFile, 3), r.firstSplit("copied", "c1\n", 0, wholeFile, 3),
					r.firstSplit("ranges", ranges, 0, 6, 3), r.firstSplit("ranges", ranges, 1, 6, 9))
				want = append(want, "a2", "a4")
			}
			r.build = func(job *stream.Job) {
				stream.Read(job, "in", func(*stream.Subtask) stream.Reader[string, firstPosition] { return splits }).Write("out", LineSink(r.out))
			}
			r.start(2).checkpoint()
			r.stop()

			r.append("grown", "g2\n")
			r.rename("renamed", "renamed.1")
			if name != "Follow" {
				r.drop("copied", "c1\n")
			}
			r.copyLines(r.in, options...)
			if name == "once" {
				r.start(3).finish()
				same(t, r.committed(), want)
				return
			}
			r.start(3).settlesOn(want...)
			r.append("half", "h3\n")
			r.start(1).settlesOn(append(want, "h3")...)
		})
	}
}

// firstBatch is the commit that the first release stored. Never change it.
type firstBatch struct {
	Root, Writer string
	Number       int
	Files        []struct {
		Name string
		Size int64
	}
	Final bool
}

func TestCommitsOfTheFirstReleaseAreFinished(t *testing.T) {
	// Each case is what a crash of the first release left of the commit of batch 2, whose file is called NAME.
	for name, test := range map[string]struct {
		left, want []string
		failure    string
	}{
		"pending":              {left: []string{".WRITER1.receipt", ".NAME.pending"}, want: []string{"old"}},
		"copied":               {left: []string{".WRITER1.receipt", ".NAME.pending", "NAME"}, want: []string{"old"}},
		"with no receipt yet":  {left: []string{".WRITER1.receipt", "NAME"}, want: []string{"old"}},
		"committed, and taken": {left: []string{".WRITER2.receipt"}},
		"lost":                 {left: []string{".WRITER1.receipt"}, failure: "4 bytes of output are lost"},
	} {
		for _, place := range []string{"local", "s3"} {
			t.Run(name+" "+place, func(t *testing.T) {
				r := newRig(t)
				put := func(name, text string) { must(t, os.WriteFile(name, []byte(text), 0o600)) }
				if place == "s3" {
					r.out, put = s3test.New(t).Use(t)+"/out", func(name, text string) { upload(t, name, text) }
				}
				b := r.crashInFirstReleasesCommit()
				for _, name := range test.left {
					text := "old\n"
					if strings.HasSuffix(name, receiptSuffix) {
						text = ""
					}
					put(r.out+"/"+strings.NewReplacer("WRITER", b.Writer, "NAME", b.Files[0].Name).Replace(name), text)
				}
				r.copyLines(r.write("log", "new\n"), Follow(often))
				if test.failure != "" {
					r.start(2).fails(test.failure)
				}
				r.start(2).commits(append(test.want, "new")...)
				r.checkpoint()
				if hidden := hiddenIn(t, r.out); len(hidden) != 2 {
					t.Errorf("%q are left, where each subtask should have its receipt", hidden)
				}
			})
		}
	}
}

func (r *rig) crashInFirstReleasesCommit() firstBatch {
	var committing atomic.Pointer[firstBatch]
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", Lines(r.write("log", ""), Follow(often))).Write("out", func(s *stream.Subtask) func(string) error {
			commits := stream.NewCommits(s, func(ctx context.Context, b firstBatch) error {
				committing.Store(&b)
				<-ctx.Done()
				return ctx.Err()
			})
			b := firstBatch{Root: r.out, Writer: "out-" + s.Run() + "-0001-000-", Number: 2}
			b.Files = slices.Grow(b.Files, 1)[:1]
			b.Files[0].Name, b.Files[0].Size = b.Writer+"00000002.txt", 4
			s.OnCheckpoint(func(c stream.Checkpoint) error {
				if c.ID() > 1 {
					return nil
				}
				return commits.Add(c, b)
			})
			return func(string) error { return nil }
		})
	}
	r.start(1).until("a commit is under way", func() bool { return committing.Load() != nil })
	r.crash()
	return *committing.Load()
}
