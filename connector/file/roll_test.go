package file

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/internal/s3test"
	"github.com/weirstream/weir/stream"
)

var rollSeeds = flag.Int("roll-seeds", 4, "how many random histories a rolling sink goes through")

// roller is a rig whose job copies the numbers in "log" to a sink. Number n has the event time of n minutes.
// The test takes every checkpoint, and sets the wall clock.
type roller struct {
	*rig
	fed int
	// arrived has the numbers that the sink was given, by this attempt or before the last checkpoint. skew is added to the clock.
	arrived *sync.Map
	skew    atomic.Int64
}

func newRoller(t *testing.T, sink func(dir string) stream.Sink[string]) *roller {
	r := &roller{rig: newRig(t), arrived: &sync.Map{}}
	r.run.Interval, r.run.IgnoresAsks = time.Hour, true
	r.run.Now = func() time.Time { return time.Now().Add(time.Duration(r.skew.Load())) }
	r.append("log", "")
	r.build = func(job *stream.Job) {
		numbers := stream.Read(job, "in", Lines(r.path("log"), Follow(often))).WithEventTime(timeOfNumber)
		stream.KeyBy(numbers, func(line string) string { return line }).Write("out", func(s *stream.Subtask) func(string) error {
			write := sink(r.out)(s)
			return func(line string) error {
				defer r.arrived.Store(line, true)
				return write(line)
			}
		})
	}
	return r
}

func timeOfNumber(line string) time.Time {
	n, _ := strconv.Atoi(line)
	return time.Date(2020, 1, 1, 0, n, 0, 0, time.UTC)
}

func numbers(from, to int) (lines []string) {
	for n := from; n < to; n++ {
		lines = append(lines, strconv.Itoa(n))
	}
	return lines
}

// feed adds numbers, and waits until the sink has them. It then has all earlier ones too, or has them by the next checkpoint.
func (r *roller) feed(n int) {
	r.Helper()
	lines := numbers(r.fed, r.fed+n)
	r.append("log", joined(lines))
	r.fed += n
	for _, line := range lines {
		r.until("the sink has "+line, func() bool { _, ok := r.arrived.Load(line); return ok })
	}
}

func (r *roller) barrier(kind weirpb.Barrier_Kind) {
	r.Helper()
	must(r, r.attempt.Checkpoint(kind))
}

func (r *roller) find(pattern string) []entry {
	r.Helper()
	files, name, err := storeOf(r.out + "/" + pattern)
	must(r, err)
	found, err := files.find(r.Context(), name)
	must(r, err)
	return found
}

// checkOutput checks that nothing is committed twice, and that each marked hour is whole. It returns how many are marked.
func (r *roller) checkOutput() int {
	r.Helper()
	marks := r.find("*/" + markName)
	committed := slices.Sorted(slices.Values(r.committed()))
	if distinct := slices.Compact(slices.Clone(committed)); len(distinct) != len(committed) {
		r.Fatalf("of %d committed lines only %d differ", len(committed), len(distinct))
	}
	for _, mark := range marks {
		folder := strings.TrimSuffix(mark.name, "/"+markName)
		start, err := time.Parse(hourly, filepath.Base(folder))
		must(r, err)
		first := int(start.Sub(timeOfNumber("0")).Minutes())
		same(r, linesIn(r, folder), numbers(first, min(first+60, r.fed)))
	}
	return len(marks)
}

const hourly = "2006-01-02T15"

// piecesSink is a format that must be joined. Its pieces are in no form that a test could take for output.
func piecesSink(dir string, options ...SinkOption[string]) stream.Sink[string] {
	flip := func(dst, text []byte) ([]byte, error) {
		for _, b := range text {
			dst = append(dst, ^b)
		}
		return dst, nil
	}
	return NewSink(dir, func(Compression) (SinkFormat[string], error) {
		return SinkFormat[string]{Extension: ".joined", Append: appendLine, Pack: flip, PieceBytes: 40,
			Join: func(_ context.Context, file io.Writer, pieces *io.SectionReader) error {
				flipped, err := io.ReadAll(pieces)
				if err == nil {
					flipped, _ = flip(nil, flipped)
					_, err = file.Write(flipped)
				}
				return err
			}}, nil
	}, options...)
}

func rollingSinks(options ...SinkOption[string]) []func(dir string) stream.Sink[string] {
	with := func(more SinkOption[string]) []SinkOption[string] { return append(slices.Clip(options), more) }
	return []func(string) stream.Sink[string]{
		func(dir string) stream.Sink[string] { return LineSink(dir, options...) },
		func(dir string) stream.Sink[string] { return piecesSink(dir, options...) },
		func(dir string) stream.Sink[string] { return LineSink(dir, with(Gzip[string]())...) },
		func(dir string) stream.Sink[string] { return LineSink(dir, with(Zstd[string]())...) },
	}
}

func TestRollingIsExactInRandomHistories(t *testing.T) { randomHistories(t, "", *rollSeeds) }

func TestS3RollingIsExactInRandomHistories(t *testing.T) {
	randomHistories(t, s3test.New(t).Use(t), *rollSeeds/2)
}

func randomHistories(t *testing.T, bucket string, seeds int) {
	for seed := range seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 19))
			r := newRoller(t, rollingSinks(Roll[string](int64(30+random.IntN(200)), time.Hour), ByTime[string](hourly, time.UTC))[seed%4])
			if bucket != "" {
				r.out = fmt.Sprint(bucket, "/", seed)
			}
			r.start(2)
			for range 25 {
				r.feed(1 + random.IntN(15))
				r.randomStep(random)
				r.checkOutput()
			}
			r.feed(1)
			r.barrier(weirpb.Barrier_FINAL)
			r.finish()
			same(t, r.committed(), numbers(0, r.fed))
			equal(t, []int{r.checkOutput()}, []int{(r.fed + 59) / 60})
			equal(t, hiddenIn(t, r.out), nil)
		})
	}
}

func (r *roller) randomStep(random *rand.Rand) {
	r.Helper()
	switch parallelism := 1 + random.IntN(3); random.IntN(12) {
	case 0, 1:
		r.start(parallelism)
	case 2, 3:
		// The crash falls anywhere in a checkpoint, or in its commit.
		var taking sync.WaitGroup
		taking.Go(func() { _ = r.attempt.Checkpoint(weirpb.Barrier_SETTLED) })
		time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond)
		r.crash()
		taking.Wait()
		r.start(parallelism)
	case 4:
		r.barrier(weirpb.Barrier_ALIGNED)
		same(r, r.committed(), numbers(0, r.fed))
	case 5:
		r.stop()
		same(r, r.committed(), numbers(0, r.fed))
		r.start(parallelism)
	case 6:
		r.skew.Add(int64(time.Hour))
		r.checkpoint()
	default:
		r.checkpoint()
	}
}

func TestAFileStaysOpenUntilItIsOldOrFull(t *testing.T) {
	for _, sink := range rollingSinks(Roll[string](1000, time.Hour))[:2] {
		r := newRoller(t, sink)
		r.start(1)
		for range 3 {
			r.feed(2)
			r.checkpoint()
		}
		same(t, r.committed(), nil)
		r.skew.Add(int64(time.Hour))
		r.checkpoint()
		equal(t, r.committed(), numbers(0, 6))
		r.feed(400)
		r.checkpoint()
		if files := r.find("*"); len(files) != 2 || files[1].stamp.Size < 1000 || files[1].stamp.Size > 1040 {
			t.Fatalf("the files are %v, and should be one that is old and one that is full", files)
		}
	}
}

func TestAnOpenFileThatIsLostFailsTheJob(t *testing.T) {
	for i, sink := range rollingSinks(Roll[string](1000, time.Hour))[:2] {
		r := newRoller(t, sink)
		r.start(1)
		r.feed(3)
		r.checkpoint()
		r.crash()
		must(t, os.Truncate(r.find([]string{".*.pending", ".*.draft"}[i])[0].name, 2))
		r.start(1).fails("6 bytes of output are lost", "still open")
		r.start(1)
		r.feed(1)
		r.stop()
		same(t, r.committed(), []string{"3"})
	}
}

func TestS3RecoversAFileOfManyPiecesAndMissesNone(t *testing.T) {
	const pieces = parallelPieces + 3
	r := newRoller(t, rollingSinks(Roll[string](1000, time.Hour))[0])
	r.out = s3test.New(t).Use(t)
	r.start(1)
	for range pieces {
		r.feed(1)
		r.checkpoint()
	}
	r.start(1)
	r.feed(1)
	r.checkpoint()
	equal(t, r.committed(), numbers(0, pieces))
	r.feed(1)
	r.checkpoint()
	r.crash()
	files, _, err := storeOf(r.out)
	must(t, err)
	must(t, files.remove(t.Context(), r.find(".*" + draftSuffix + "-3")[0].name))
	r.start(1).fails("6 bytes of output are lost", "still open")
}

func TestAnOpenFileIsNotRecoveredIntoAnotherFolder(t *testing.T) {
	r := newRoller(t, rollingSinks(Roll[string](1000, time.Hour))[0])
	r.start(1)
	r.feed(3)
	r.checkpoint()
	r.crash()
	right := r.out
	r.out = t.TempDir()
	r.start(1).fails("still open", r.out)
	r.out = right
	r.start(1)
	r.feed(1)
	r.stop()
	same(t, r.committed(), numbers(0, 4))
}

func TestAnHourIsMarkedWhileTheJobRunsAndALateRecordIsKept(t *testing.T) {
	r := newRoller(t, rollingSinks(Roll[string](1<<20, time.Hour), ByTime[string](hourly, time.UTC))[0])
	r.start(3)
	r.feed(60)
	r.checkpoint()
	equal(t, []int{r.checkOutput()}, []int{0})
	r.feed(2)
	r.until("the first hour is marked", func() bool { r.checkpoint(); return r.checkOutput() == 1 })
	same(t, r.committed(), numbers(0, 60))
	r.append("log", "07\n")
	r.until("the late record is committed", func() bool { r.checkpoint(); return slices.Contains(r.committed(), "07") })
}

// Each subtask that is chained to a source has its own watermark, and some end before others.
func TestTheEndOfInputMarksAllFoldersAndLeavesNothingHidden(t *testing.T) {
	r := newRoller(t, nil)
	r.fed, r.run.Interval = 600, often
	r.build = func(job *stream.Job) {
		source := generator.Paced(600, 4000, func(i uint64, _ time.Time) string { return fmt.Sprint(i) })
		stream.Read(job, "in", source).WithEventTime(timeOfNumber).Write("out", piecesSink(r.out, Roll[string](1<<20, time.Hour), ByTime[string](hourly, time.UTC)))
	}
	r.start(3).until("an hour is marked", func() bool { return r.checkOutput() > 0 })
	r.start(2).until("all hours are marked", func() bool { return r.checkOutput() == 10 })
	r.finish()
	equal(t, hiddenIn(t, r.out), nil)
}

func TestBuffersAreBoundedWithManyFolders(t *testing.T) {
	const pieceBytes, folders = 4 << 20, 24
	r, most := newRig(t), 0
	line := []byte(strings.Repeat("x", pieceBytes/4-1) + "\n")
	r.run.Interval = time.Hour
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", generator.New(5*folders, func(i uint64) int { return int(i) })).Write("out", func(s *stream.Subtask) func(int) error {
			dropAll := func(dst, _ []byte) ([]byte, error) { return append(dst, '\n'), nil }
			w := newWriter(s, disk{}, r.out, r.out, layout{pieceBytes: pieceBytes, pack: dropAll}, rolling{1 << 28, time.Hour})
			return func(i int) error {
				held := cap(w.spare)
				for _, d := range w.drafts {
					held += cap(d.buffer)
				}
				most = max(most, held)
				// Each folder fills a piece, and then each gets a little more.
				if i < 4*folders {
					return w.write(strconv.Itoa(i/4), line)
				}
				return w.write(strconv.Itoa(i%folders), line)
			}
		})
	}
	r.start(1).finish()
	if most > 2*maxBuffered {
		t.Fatalf("the buffers took %d MiB", most>>20)
	}
}

func TestCompressedCSVHasOneHeaderHoweverManyPiecesItHas(t *testing.T) {
	type row struct{ N int }
	rows, want := make([]row, 300_000), append([]string{"N"}, numbers(0, 300_000)...)
	for i := range rows {
		rows[i].N = i
	}
	for extension, option := range map[string]SinkOption[row]{".csv.gz": Gzip[row](), ".csv.zst": Zstd[row]()} {
		var out string
		lines, _ := writeAll(t, rows, func(dir string) stream.Sink[row] { out = dir; return CSVSink(dir, option) })
		if names, _ := filepath.Glob(out + "/*" + extension); len(names) != 1 || !slices.Equal(lines, want) {
			t.Errorf("%v have %d lines, and one %s file should have the header and all rows", names, len(lines), extension)
		}
	}
}

func TestSinkOptionsAreChecked(t *testing.T) {
	for phrase, options := range map[string][]SinkOption[string]{
		"from 1 byte to 512 MiB":     {Roll[string](1<<30, time.Hour)},
		"shows the year":             {ByTime[string]("15", time.UTC)},
		"one of ByFolder and ByTime": {ByTime[string](hourly, time.UTC), ByFolder(strings.ToLower)},
		"event time":                 {ByTime[string](hourly, time.UTC)},
	} {
		_, err := jobtest.Compile("test", func(job *stream.Job) { from(job, []string{"a"}).Write("out", LineSink(t.TempDir(), options...)) })
		wantError(t, err, phrase)
	}
}

func TestARejectThatFailsTheJobShowsItsRecordAndTheRemedy(t *testing.T) {
	r := newRig(t)
	path := r.write("in", `{"N": "`+strings.Repeat("x", 5000)+`"}`)
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", JSON[struct{ N int }](path)).Write("out", JSONSink[struct{ N int }](r.out))
	}
	err := r.start(1).wait()
	wantError(t, err, path+":1", `The record is "{\"N\": \"xxx`, "stream.RejectsTo")
	if len(err.Error()) > 1000 {
		t.Errorf("the failure has %d bytes", len(err.Error()))
	}

	r = newRig(t)
	r.build = func(job *stream.Job) { from(job, []string{"two\nlines"}).Write("out", LineSink(r.out)) }
	r.start(1).fails("two", "stream.RejectsTo")
}
