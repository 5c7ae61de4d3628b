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
	jsonContest[article]().run(b, "large_flat", newArticle)
	jsonContest[order]().run(b, "small_nested", smallOrder, packedByGzip, packedByZstd)
	jsonContest[order]().run(b, "large_nested", largeOrder)
	jsonContest[trace]().run(b, "maps", newTrace)
}

func BenchmarkCSV(b *testing.B) {
	contest[reading]{file.CSV[reading], file.CSVSink[reading], readReadings, writeReadings}.run(b, "small", newReading, packedByGzip)
	contest[article]{file.CSV[article], file.CSVSink[article], readArticles, writeArticles}.run(b, "large", newArticle)
}

// contest is a source and a sink, and the loops that do the same.
type contest[T any] struct {
	source func(path string, options ...file.Option) stream.Source[T, file.Position]
	sink   func(dir string, options ...file.SinkOption[T]) stream.Sink[T]
	read   readLoop[T]
	write  writeLoop[T]
}

func jsonContest[T any]() contest[T] {
	return contest[T]{file.JSON[T], file.JSONSink[T], readJSON[T], writeJSON[T]}
}

// packing is a way to store a file's text.
type packing struct {
	name   string
	pack   func(io.Writer) (io.WriteCloser, error)
	unpack func(io.Reader) (io.Reader, error)
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

var (
	unpacked = packing{
		"read",
		func(w io.Writer) (io.WriteCloser, error) { return unclosed{w}, nil },
		func(r io.Reader) (io.Reader, error) { return r, nil },
	}
	packedByGzip = packing{
		"read_gzip",
		func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil },
		func(r io.Reader) (io.Reader, error) { return gzip.NewReader(bufio.NewReaderSize(r, bufferBytes)) },
	}
	packedByZstd = packing{
		"read_zstd",
		func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w, zstd.WithWindowSize(64<<10)) },
		func(r io.Reader) (io.Reader, error) {
			return zstd.NewReader(bufio.NewReaderSize(r, bufferBytes), zstd.WithDecoderConcurrency(1))
		},
	}
)

func (c contest[T]) run(b *testing.B, shape string, newRecord func(*rand.Rand) T, packings ...packing) {
	b.Run(shape, func(b *testing.B) {
		r := rand.New(rand.NewPCG(1, 2))
		var some []T
		for range distinct {
			some = append(some, newRecord(r))
		}
		var sample bytes.Buffer
		must(b, c.writeTo(&sample, repeated[T]{some, 1}))
		copies := max(batchBytes/sample.Len(), 1)
		records := repeated[T]{slices.Repeat(some, copies), max(fileBytes/(copies*sample.Len()), 1)}
		for _, p := range append([]packing{unpacked}, packings...) {
			b.Run(p.name, func(b *testing.B) { c.reading(b, records, p) })
		}
		b.Run("write", func(b *testing.B) { c.writing(b, records) })
	})
}

func (c contest[T]) writeTo(w io.Writer, records repeated[T]) error {
	out := bufio.NewWriterSize(w, bufferBytes)
	return errors.Join(c.write(out, records), out.Flush())
}

func (c contest[T]) reading(b *testing.B, records repeated[T], p packing) {
	path := filepath.Join(b.TempDir(), "input")
	f, err := os.Create(path)
	must(b, err)
	packer, err := p.pack(f)
	must(b, err)
	must(b, errors.Join(c.writeTo(packer, records), packer.Close(), f.Close()))

	var count int
	var last T
	take := func(record T) { count, last = count+1, record }
	check := func() {
		if want := records.some[distinct-1]; count != records.count() || !reflect.DeepEqual(last, want) {
			b.Fatalf("read %d records of %d. The last is %v, and should be %v", count, records.count(), last, want)
		}
		count = 0
	}
	compare(b, records.count(), check, func() {
		runJob(b, func(job *stream.Job) {
			stream.Read(job, "in", c.source(path)).Write("out", func(*stream.Subtask) func(T) error {
				return func(record T) error {
					take(record)
					return nil
				}
			})
		})
	}, func() {
		f, err := os.Open(path)
		must(b, err)
		text, err := p.unpack(f)
		must(b, err)
		must(b, errors.Join(c.read(text, take), f.Close()))
	})
}

func (c contest[T]) writing(b *testing.B, records repeated[T]) {
	want := crc32.NewIEEE()
	must(b, c.writeTo(want, records))
	dir := b.TempDir()
	check := func() {
		paths, err := filepath.Glob(filepath.Join(dir, "[^.]*"))
		must(b, err)
		f, err := os.Open(paths[0])
		must(b, err)
		got := crc32.NewIEEE()
		_, err = io.Copy(got, f)
		must(b, errors.Join(err, f.Close(), os.Remove(paths[0])))
		if len(paths) != 1 || got.Sum32() != want.Sum32() {
			b.Fatalf("%v does not hold what the library writes", paths)
		}
	}
	compare(b, records.count(), check, func() {
		runJob(b, func(job *stream.Job) { stream.Read(job, "in", records.source()).Write("out", c.sink(dir)) })
	}, func() {
		f, err := os.Create(filepath.Join(dir, "output"))
		must(b, err)
		must(b, errors.Join(c.writeTo(f, records), f.Sync(), f.Close()))
	})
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
