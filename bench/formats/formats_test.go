package formats

import (
	"bufio"
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

// Each run handles about fileBytes of text, which repeats so many distinct records.
// A sink is given batchBytes at once, so that its time is not that of its source.
const (
	batchBytes = 2 << 20
	fileBytes  = 48 << 20
	distinct   = 2000
)

func BenchmarkLines(b *testing.B) {
	lines := contest[string]{file.Lines, file.LineSink, readLines, writeLines}
	lines.run(b, "small", shortLine, packedByGzip, packedByZstd)
	lines.run(b, "large", longLine)
}

func BenchmarkJSON(b *testing.B) {
	jsonContest[reading]().run(b, "small_flat", newReading)
	jsonContest[article]().run(b, "large_flat", newArticle, packedByGzip, packedByZstd)
	jsonContest[order]().run(b, "small_nested", smallOrder, packedByGzip, packedByZstd)
	jsonContest[order]().run(b, "large_nested", largeOrder)
	jsonContest[trace]().run(b, "maps", newTrace)
}

func BenchmarkCSV(b *testing.B) {
	contest[reading]{file.CSV[reading], file.CSVSink[reading], readReadings, writeReadings}.run(b, "small", newReading, packedByGzip, packedByZstd)
	contest[article]{file.CSV[article], file.CSVSink[article], readArticles, writeArticles}.run(b, "large", newArticle)
}

type newSource[T any] func(path string, options ...file.Option) stream.Source[T, file.Position]

// contest is a source and a sink, and the loops that do the same.
type contest[T any] struct {
	source newSource[T]
	sink   func(dir string, options ...file.SinkOption[T]) stream.Sink[T]
	read   readLoop[T]
	write  writeLoop[T]
}

func jsonContest[T any]() contest[T] {
	return contest[T]{file.JSON[T], file.JSONSink[T], readJSON[T], writeJSON[T]}
}

// packing is a way to store a file's text.
type packing struct {
	// suffix ends the names of its rows.
	suffix string
	pack   func(io.Writer) (io.WriteCloser, error)
	unpack func(io.Reader) (io.Reader, error)
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

var (
	unpacked = packing{
		"",
		func(w io.Writer) (io.WriteCloser, error) { return unclosed{w}, nil },
		func(r io.Reader) (io.Reader, error) { return r, nil },
	}
	packedByGzip = packing{
		"_gzip",
		func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil },
		func(r io.Reader) (io.Reader, error) { return gzip.NewReader(bufio.NewReaderSize(r, bufferBytes)) },
	}
	packedByZstd = packing{
		"_zstd",
		func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w, zstd.WithWindowSize(64<<10)) },
		func(r io.Reader) (io.Reader, error) {
			return zstd.NewReader(bufio.NewReaderSize(r, bufferBytes), zstd.WithDecoderConcurrency(1))
		},
	}
)

func (c contest[T]) run(b *testing.B, shape string, newRecord func(*rand.Rand) T, packings ...packing) {
	b.Run(shape, func(b *testing.B) {
		records := c.records(b, newRecord)
		for _, p := range append([]packing{unpacked}, packings...) {
			b.Run("read"+p.suffix, func(b *testing.B) { c.reading(b, records, p) })
			b.Run("write"+p.suffix, func(b *testing.B) { c.writing(b, records, p) })
		}
	})
}

// records returns as many records as make fileBytes of the contest's text.
func (c contest[T]) records(b *testing.B, newRecord func(*rand.Rand) T) repeated[T] {
	r := rand.New(rand.NewPCG(1, 2))
	var some []T
	for range distinct {
		some = append(some, newRecord(r))
	}
	var sample bytes.Buffer
	must(b, c.writeTo(&sample, repeated[T]{some, 1}))
	copies := max(batchBytes/sample.Len(), 1)
	return repeated[T]{slices.Repeat(some, copies), max(fileBytes/(copies*sample.Len()), 1)}
}

func (c contest[T]) writeTo(w io.Writer, records repeated[T]) error {
	out := bufio.NewWriterSize(w, bufferBytes)
	return errors.Join(c.write(out, records), out.Flush())
}

func (c contest[T]) writePacked(b *testing.B, f *os.File, records repeated[T], p packing) {
	packer, err := p.pack(f)
	must(b, err)
	must(b, errors.Join(c.writeTo(packer, records), packer.Close()))
}

func (c contest[T]) reading(b *testing.B, records repeated[T], p packing) {
	compareReads(b, records, c.source, func(f *os.File) { c.writePacked(b, f, records, p) }, func(f *os.File, take func(T)) {
		text, err := p.unpack(f)
		must(b, err)
		must(b, c.read(text, take))
	})
}

func (c contest[T]) writing(b *testing.B, records repeated[T], p packing) {
	want := crc32.NewIEEE()
	must(b, c.writeTo(want, records))
	options := map[string][]file.SinkOption[T]{packedByGzip.suffix: {file.Gzip[T]()}, packedByZstd.suffix: {file.Zstd[T]()}}[p.suffix]
	sink := func(dir string) stream.Sink[T] { return c.sink(dir, options...) }
	compareWrites(b, records, sink, func(f *os.File) { c.writePacked(b, f, records, p) }, func(f *os.File) {
		text, err := p.unpack(f)
		must(b, err)
		got := crc32.NewIEEE()
		_, err = io.Copy(got, text)
		must(b, err)
		if got.Sum32() != want.Sum32() {
			b.Fatalf("%s does not hold what the library writes", f.Name())
		}
	})
}

// tally checks that a reader gives all the records.
type tally[T any] struct {
	count int
	last  T
}

func (t *tally[T]) take(record T) { t.count, t.last = t.count+1, record }

func (t *tally[T]) readAll(b *testing.B, source stream.Source[T, file.Position]) {
	runJob(b, func(job *stream.Job) {
		stream.Read(job, "in", source).Write("out", func(*stream.Subtask) func(T) error {
			return func(record T) error {
				t.take(record)
				return nil
			}
		})
	})
}

func (t *tally[T]) check(b *testing.B, records repeated[T]) {
	if want := records.some[len(records.some)-1]; t.count != records.count() || !reflect.DeepEqual(t.last, want) {
		b.Fatalf("read %d records of %d. The last is %v, and should be %v", t.count, records.count(), t.last, want)
	}
	t.count = 0
}

// compareReads times a source and a loop on the file that write fills.
func compareReads[T any](b *testing.B, records repeated[T], source newSource[T], write func(*os.File), loop func(*os.File, func(T))) {
	path := filepath.Join(b.TempDir(), "input")
	withFile(b, os.Create, path, write)
	var got tally[T]
	compare(b, records.count(), func() { got.check(b, records) }, func() { got.readAll(b, source(path)) }, func() {
		withFile(b, os.Open, path, func(f *os.File) { loop(f, got.take) })
	})
}

// compareWrites times a sink and a loop, and checks the one file that each writes.
func compareWrites[T any](b *testing.B, records repeated[T], sink func(dir string) stream.Sink[T], loop, check func(*os.File)) {
	dir := b.TempDir()
	compare(b, records.count(), func() {
		paths, err := filepath.Glob(filepath.Join(dir, "[^.]*"))
		if err != nil || len(paths) != 1 {
			b.Fatalf("the output is %v, %v", paths, err)
		}
		withFile(b, os.Open, paths[0], check)
		must(b, os.Remove(paths[0]))
	}, func() {
		runJob(b, func(job *stream.Job) { stream.Read(job, "in", records.source()).Write("out", sink(dir)) })
	}, func() {
		withFile(b, os.Create, filepath.Join(dir, "output"), func(f *os.File) {
			loop(f)
			must(b, f.Sync())
		})
	})
}

func withFile(b *testing.B, open func(string) (*os.File, error), path string, use func(*os.File)) {
	f, err := open(path)
	must(b, err)
	use(f)
	must(b, f.Close())
}

// compare runs a job and a loop in turns, and checks the result of each. It reports the least CPU
// time that each took for a record, garbage collection included, and the job's speed as a share of the loop's.
func compare(b *testing.B, records int, check, job, loop func()) {
	var jobTimes, loopTimes []time.Duration
	timed := func(run func()) time.Duration {
		defer check()
		runtime.GC()
		start := cpuTime(b)
		run()
		return cpuTime(b) - start
	}
	for b.Loop() {
		jobTimes, loopTimes = append(jobTimes, timed(job)), append(loopTimes, timed(loop))
	}
	jobTime, loopTime := float64(slices.Min(jobTimes)), float64(slices.Min(loopTimes))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(jobTime/float64(records), "job-ns/record")
	b.ReportMetric(loopTime/float64(records), "loop-ns/record")
	b.ReportMetric(100*loopTime/jobTime, "%-of-loop")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// runJob runs a job to its end at parallelism 1, with one checkpoint.
func runJob(b *testing.B, build func(*stream.Job)) {
	graph, err := jobtest.Compile("formats", build)
	must(b, err)
	run := local.NewRun(local.Options{Dir: b.TempDir(), Storage: storage.Memory(), Memory: 64 << 20, Interval: time.Hour, Now: time.Now, Log: zap.NewNop()})
	must(b, run.Start(graph, 1, weirpb.Backend_HEAP).Wait())
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
