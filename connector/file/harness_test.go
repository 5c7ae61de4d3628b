package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"go.uber.org/zap"
	"golang.org/x/text/encoding/unicode"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

// rig runs one job in this process, attempt after attempt.
type rig struct {
	*testing.T
	in, out string
	build   func(*stream.Job)
	run     *local.Run
	attempt *local.Attempt
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, in: t.TempDir(), out: t.TempDir(), run: local.NewRun(local.Options{
		Dir: t.TempDir(), Storage: storage.Memory(), Memory: 64 << 20, Interval: 5 * time.Millisecond, Now: time.Now, Log: zap.NewNop(),
	})}
	t.Cleanup(r.crash)
	return r
}

// copyLines makes the job one that copies the lines at a path to the output folder.
func (r *rig) copyLines(path string, options ...Option) {
	r.build = func(job *stream.Job) { stream.Read(job, "in", Lines(path, options...)).Write("out", LineSink(r.out)) }
}

// start crashes the running attempt, if any, and starts the next.
func (r *rig) start(parallelism int) *rig {
	r.Helper()
	r.crash()
	graph, err := jobtest.Compile("test", r.build)
	must(r, err)
	r.attempt = r.run.Start(graph, parallelism, weirpb.Backend_HEAP)
	return r
}

func (r *rig) crash() {
	if r.attempt != nil {
		r.attempt.Kill()
	}
}

func (r *rig) checkpoint() {
	r.Helper()
	must(r, r.attempt.Checkpoint(weirpb.Barrier_SETTLED))
}

func (r *rig) stop() {
	r.Helper()
	must(r, r.attempt.Checkpoint(weirpb.Barrier_STOP))
	r.finish()
}

func (r *rig) wait() error {
	r.Helper()
	select {
	case <-r.attempt.Done():
	case <-time.After(time.Minute):
		r.Fatal("the job does not end")
	}
	return r.attempt.Wait()
}

func (r *rig) finish() {
	r.Helper()
	must(r, r.wait())
}

// fails waits for a failure with all the phrases, and tells the run to skip what it offers to.
func (r *rig) fails(phrases ...string) {
	r.Helper()
	err := r.wait()
	wantError(r, err, phrases...)
	if failure, ok := errors.AsType[local.FailureError](err); ok && failure.Skip != "" {
		r.run.Skip = append(r.run.Skip, failure.Skip)
	}
}

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.After(time.Minute); !holds(); {
		select {
		case <-r.attempt.Done():
			if !holds() {
				r.Fatalf("the job ended with %v before %s", r.attempt.Wait(), what)
			}
		case <-deadline:
			r.Fatalf("gave up waiting until %s", what)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// commits waits until as many lines are committed as are wanted, and checks them.
func (r *rig) commits(want ...string) {
	r.Helper()
	r.until(fmt.Sprint(len(want), " lines are committed"), func() bool { return len(r.committed()) >= len(want) })
	same(r, r.committed(), want)
}

func (r *rig) committed() []string { return linesIn(r, r.out) }

func (r *rig) path(name string) string { return filepath.Join(r.in, name) }

// write replaces an input file's contents, and returns its path.
func (r *rig) write(name, contents string) string {
	r.Helper()
	must(r, os.MkdirAll(filepath.Dir(r.path(name)), 0o700))
	must(r, os.WriteFile(r.path(name), []byte(contents), 0o600))
	return r.path(name)
}

// drop makes an input file appear whole, with a date long past.
func (r *rig) drop(name, contents string) {
	r.Helper()
	old := time.Date(2001, 1, 1, 0, 0, 0, time.Now().Nanosecond(), time.UTC)
	must(r, os.Chtimes(r.write(".new", contents), old, old))
	must(r, os.Rename(r.path(".new"), r.path(name)))
}

func (r *rig) append(name, text string) {
	r.Helper()
	f, err := os.OpenFile(r.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(r, err)
	_, err = f.WriteString(text)
	must(r, errors.Join(err, f.Close()))
}

// linesIn returns the lines of all committed files below a folder, in the order of their names.
func linesIn(t testing.TB, folder string) (lines []string) {
	t.Helper()
	files, name, err := storeOf(folder)
	must(t, err)
	found, err := files.find(t.Context(), name)
	must(t, err)
	for _, file := range found {
		r, err := openText(func(offset int64) (io.ReadCloser, error) { return files.open(t.Context(), file, offset) }, nil)
		must(t, err)
		contents, err := io.ReadAll(r)
		must(t, errors.Join(err, r.Close()))
		for line := range strings.Lines(string(contents)) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return lines
}

func hiddenIn(t testing.TB, folder string) []string {
	t.Helper()
	files, name, err := storeOf(folder)
	must(t, err)
	names, err := files.names(t.Context(), name, ".")
	must(t, err)
	return names
}

// readAll runs a source over one file, and returns its records and rejects.
func readAll[T any](t *testing.T, source func(string, ...Option) stream.Source[T, Position], contents string, options ...Option) (records []T, rejects []stream.Reject, err error) {
	t.Helper()
	r := newRig(t)
	path := r.write("input", contents)
	r.build = func(job *stream.Job) {
		bad := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", source(path, options...), stream.RejectsTo(bad)).Write("out", collect(&records))
		bad.Stream().Write("bad", collect(&rejects))
	}
	err = r.start(1).wait()
	for i := range rejects {
		rejects[i].Position = strings.TrimPrefix(rejects[i].Position, r.in+"/")
	}
	return records, rejects, err
}

func collect[T any](into *[]T) stream.Sink[T] {
	return func(*stream.Subtask) func(T) error {
		return func(record T) error {
			*into = append(*into, record)
			return nil
		}
	}
}

func rangesOf(size int64) Option { return func(c *sourceConfig) { c.rangeBytes = size } }

func numbered(n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprint("line ", i, strings.Repeat(" é", i%7)))
	}
	return lines
}

func joined(lines []string) string { return strings.Join(lines, "\n") + "\n" }

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func zstded(text string) string { return string(zstd.EncodeTo(nil, []byte(text))) }

func utf16(order unicode.Endianness) func(string) string {
	return func(text string) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
}

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

// savings are ways to save a text that must not change how it reads.
var savings = map[string]func(string) string{
	"clean":          replacing(),
	"CR LF":          replacing("\n", "\r\n"),
	"CR":             replacing("\n", "\r"),
	"no last end":    func(s string) string { return strings.TrimSuffix(s, "\n") },
	"BOM":            func(s string) string { return "\uFEFF" + s },
	"UTF-16LE":       utf16(unicode.LittleEndian),
	"UTF-16BE":       utf16(unicode.BigEndian),
	"gzip":           gzipped,
	"gzip, joined":   func(s string) string { return gzipped(s[:len(s)/2]) + gzipped(s[len(s)/2:]) },
	"zstd":           zstded,
	"UTF-16 in gzip": func(s string) string { return gzipped(utf16(unicode.LittleEndian)(s)) },
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got the error %v, and want one with %q", err, phrase)
		}
	}
}

// same fails the test unless got and want hold the same lines, in any order.
func same(t testing.TB, got, want []string) {
	t.Helper()
	equal(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// equal compares records by their JSON.
func equal[T any](t testing.TB, got, want []T) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if g, w := jsonAt(got, i), jsonAt(want, i); g != w {
			t.Fatalf("got %d records and want %d. Number %d is\n%.300s, and should be\n%.300s", len(got), len(want), i, g, w)
		}
	}
}

func jsonAt[T any](records []T, i int) string {
	if i >= len(records) {
		return "missing"
	}
	encoded, _ := json.Marshal(records[i])
	return string(encoded)
}
