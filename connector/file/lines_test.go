package file

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/charmap"

	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
)

func TestLinesReadTheSameHoweverTheyAreSaved(t *testing.T) {
	want := append([]string{"één", ""}, numbered(40)...)
	for name, save := range savings {
		t.Run(name, func(t *testing.T) {
			got, rejects, err := readAll(t, Lines, save(joined(want)), rangesOf(50))
			must(t, err)
			equal(t, rejects, nil)
			equal(t, got, want)
		})
	}
}

func TestRangesOfAnySizeHaveEachLineOnceAndKnowItsNumber(t *testing.T) {
	const text = "a\r\n\r\nbb\r\xff\n\nlonger than a range\r\n\xfe\r\rlast"
	for size := range int64(len(text)) {
		got, rejects, err := readAll(t, Lines, text, rangesOf(size+2))
		must(t, err)
		equal(t, got, []string{"a", "", "bb", "", "longer than a range", "", "last"})
		equal(t, positions(rejects), []string{"input:4", "input:7"})
	}
}

func positions(rejects []stream.Reject) (all []string) {
	for _, r := range rejects {
		all = append(all, r.Position)
	}
	return all
}

func TestCrashesAndRescalesLeaveEachLineOnce(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 0))
	var want []string
	for name, save := range savings {
		lines := numbered(400)
		for i := range lines {
			lines[i] = name + lines[i]
		}
		r.write("deep/"+name, save(joined(lines)))
		want = append(want, lines...)
	}
	r.copyLines(r.in, rangesOf(3000), Rate(5000))
	crashAndFinish(r, random, len(want))
	same(t, r.committed(), want)
	equal(t, hiddenIn(t, r.out), nil)
}

// crashAndFinish crashes and rescales a job about ten times on its way to so many lines.
func crashAndFinish(r *rig, random *rand.Rand, lines int) {
	r.Helper()
	for done := 0; done < lines*9/10; done = len(r.committed()) {
		r.start(1 + random.IntN(4))
		enough := min(done+random.IntN(lines/6), lines)
		r.until("more is committed", func() bool { return len(r.committed()) >= enough })
	}
	r.start(2).finish()
}

func TestPathsNameFilesFoldersAndGlobs(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"a.txt", "b.log", ".hidden.txt", "sub/c.txt", "sub/.git/d.txt", "odd[1].txt"} {
		r.write(name, name)
	}
	must(t, os.Symlink(r.path("sub"), r.path("link")))
	for pattern, want := range map[string][]string{
		"a.txt":       {"a.txt"},
		".hidden.txt": {".hidden.txt"},
		"odd[1].txt":  {"odd[1].txt"},
		"*.txt":       {"a.txt", "odd[1].txt"},
		"s*":          {"sub/c.txt"},
		"*/?.txt":     {"sub/c.txt", "sub/c.txt"},
		"link/":       {"sub/c.txt"},
	} {
		job := newRig(t)
		job.copyLines(r.path(pattern))
		job.start(2).finish()
		same(t, job.committed(), want)
	}
}

func TestBadPathsAreNamed(t *testing.T) {
	r := newRig(t)
	must(t, syscall.Mkfifo(r.path("pipe"), 0o600))
	must(t, os.Mkdir(r.path("empty"), 0o700))
	for name, phrase := range map[string]string{"absent": "does not exist", "*.csv": "no file is at", "empty": "no file is at", "pipe": "is a pipe"} {
		job := newRig(t)
		job.copyLines(r.path(name))
		job.start(2).fails(r.path(name), phrase)
	}
}

func TestBadSettingsAreRefusedAtPlanning(t *testing.T) {
	for phrase, source := range map[string]stream.Source[string, Position]{
		"the path is empty":        Lines(""),
		"gs:// is not supported":   Lines("gs://bucket/a"),
		"rate cannot be negative":  Lines("a", Rate(-1)),
		"one of Watch and Follow":  Lines("a", Watch(time.Second), Follow(time.Second)),
		"must be a struct":         CSV[string]("a"),
		"decimal mark must be '.'": Lines("a", Decimal(';')),
	} {
		_, err := jobtest.Compile("test", func(job *stream.Job) { stream.Read(job, "in", source).Write("out", LineSink("out")) })
		wantError(t, err, phrase)
	}
}

func TestABadLineFailsTheJobUntilItIsSkipped(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.write("a", "good\ncaf\xe9\nalso good\n"))
	r.start(1).fails(r.path("a")+":2", "not UTF-8", "file.Encoding")
	r.start(2).finish()
	same(t, r.committed(), []string{"good", "also good"})
}

func TestANamedEncodingIsRead(t *testing.T) {
	got, _, err := readAll(t, Lines, "caf\xe9\n", Encoding(charmap.Windows1252))
	must(t, err)
	equal(t, got, []string{"café"})
}

func TestALineOverTheLimitIsRejected(t *testing.T) {
	longest := strings.Repeat("x", MaxLineBytes)
	got, rejects, err := readAll(t, Lines, "a\n"+longest+"\n"+longest+longest[:1<<20]+"\nb\n\x00")
	must(t, err)
	if len(got) != 3 || got[0] != "a" || got[1] != longest || got[2] != "b" {
		t.Fatalf("got %d lines, and want the three within the limit", len(got))
	}
	equal(t, positions(rejects), []string{"input:3", "input:5"})
	equal(t, []string{rejects[0].Reason}, []string{"the line is longer than 64 MiB"})
}

func TestADamagedArchiveFailsTheJob(t *testing.T) {
	for _, pack := range []func(string) string{gzipped, zstded} {
		packed := pack(joined(numbered(1000)))
		for _, damaged := range []string{packed[:5], packed[:len(packed)/2], packed[:len(packed)-1] + "?"} {
			_, _, err := readAll(t, Lines, damaged)
			wantError(t, err, "input", "damaged or incomplete")
		}
	}
}

func TestAHandlersFailureNamesTheFileAndLine(t *testing.T) {
	r := newRig(t)
	path := r.write("a", joined(numbered(100)))
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", Lines(path, rangesOf(100))).Write("out", func(*stream.Subtask) func(string) error {
			return func(line string) error {
				if line == "line 70" {
					return strconv.ErrRange
				}
				return nil
			}
		})
	}
	r.start(2).fails(path + ":71")
}

func TestTheRateIsTheWholeJobs(t *testing.T) {
	r := newRig(t)
	r.copyLines(r.write("a", joined(numbered(300))), rangesOf(500), Rate(1000))
	start := time.Now()
	r.start(3).finish()
	if took := time.Since(start); took < 200*time.Millisecond {
		t.Errorf("300 lines at 1,000 a second took %v", took)
	}
}

func TestUnreadFilesHoldTheWatermark(t *testing.T) {
	r := newRig(t)
	const files = 150 // more than are read at once
	for i := range files {
		r.write(fmt.Sprint(i), "1\n2\n3000\n")
	}
	var late, seen atomic.Int64
	r.build = func(job *stream.Job) {
		timed := stream.Read(job, "in", Lines(r.in)).WithEventTime(func(line string) time.Time {
			seconds, _ := strconv.Atoi(line)
			return time.Unix(int64(seconds), 0)
		})
		keyed := stream.KeyBy(timed, func(line string) string { return line })
		stream.Process(keyed, "check", func(s *stream.Scope[string], _ func(string)) func(string) error {
			return func(string) error {
				seen.Add(1)
				if s.Time().Before(s.Watermark()) {
					late.Add(1)
				}
				return nil
			}
		})
	}
	r.start(2).finish()
	if late.Load() != 0 || seen.Load() != 3*files {
		t.Errorf("%d of %d records were late", late.Load(), seen.Load())
	}
}

// pieces reads a text a few bytes at a time.
type pieces struct {
	*strings.Reader
	size int
}

func (p pieces) Read(b []byte) (int, error) { return p.Reader.Read(b[:min(len(b), p.size)]) }

func FuzzScanner(f *testing.F) {
	f.Add("a\r\nb\rc\n\n\uFEFFd\r", uint8(0))
	lineEnd := regexp.MustCompile("\r\n|\r|\n")
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		text = strings.ToValidUTF8(text, "?")
		want := lineEnd.Split(text, -1)
		if want[len(want)-1] == "" {
			want = want[:len(want)-1]
		}
		for i := range want {
			want[i] = strings.TrimPrefix(want[i], "\uFEFF")
		}
		var got []string
		s := scanner{r: pieces{strings.NewReader(text), int(size) + 1}}
		for c, err := s.scan(MaxLineBytes); err == nil; c, err = s.scan(MaxLineBytes) {
			for c.more() {
				start, end, next := c.line()
				got, c.next = append(got, string(c.text[start:end])), next
			}
			if !strings.HasSuffix(text[:c.offset()], string(c.text)) {
				t.Fatalf("the chunk %q is not what comes before offset %d", c.text, c.offset())
			}
		}
		equal(t, got, want)
	})
}

func TestTheLastLineEndIsFoundAtAnyDistance(t *testing.T) {
	for n := range 600 {
		for _, start := range []string{"", "\n", "a\nb\r", "\r\n"} {
			text := start + strings.Repeat("x", n)
			if got, want := lastLineEnd([]byte(text)), strings.LastIndexAny(text, "\r\n"); got != want {
				t.Fatalf("got %d for %q, and want %d", got, text, want)
			}
		}
	}
}
