package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pq "github.com/parquet-go/parquet-go"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/internal/s3test"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

type event struct {
	N    int
	Tags []string
}

type padded struct {
	N       int
	Tags    []string
	Padding []byte
}

func events(n int) (all []event) {
	for i := range n {
		all = append(all, event{i, slices.Repeat([]string{fmt.Sprint("tag", i)}, i%4)})
	}
	return all
}

// libraryFile returns a file of events in row groups of 100, with a further column that has so many bytes in each row.
func libraryFile(t *testing.T, rows, padding int) []byte {
	var contents bytes.Buffer
	w := pq.NewGenericWriter[padded](&contents, pq.MaxRowsPerRowGroup(100), pq.PageBufferSize(max(200, 16*padding)))
	for _, e := range events(rows) {
		_, err := w.Write([]padded{{e.N, e.Tags, make([]byte, padding)}})
		must(t, err)
	}
	must(t, w.Close())
	return contents.Bytes()
}

func save(t *testing.T, path string, contents []byte) string {
	must(t, os.WriteFile(path, contents, 0o600))
	return path
}

func byNumber(a, b event) int { return cmp.Compare(a.N, b.N) }

func TestOnlyTheStructsColumnsAreRead(t *testing.T) {
	contents := libraryFile(t, 300, 10_000)
	counter := &countingReader{ReaderAt: bytes.NewReader(contents)}
	table, err := openTable[event](file.Input{SectionReader: io.NewSectionReader(counter, 0, int64(len(contents))), ReadAhead: 1 << 20})
	must(t, err)
	var got []event
	for block := range table.Blocks {
		must(t, table.Read(block, 0, func(row *file.Row[event]) error { got = append(got, row.Record); return row.Fault }))
	}
	equal(t, got, events(300))
	if counter.bytes > len(contents)/20 {
		t.Fatalf("%d of %d bytes were read", counter.bytes, len(contents))
	}
}

type countingReader struct {
	io.ReaderAt
	bytes int
}

func (c *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	c.bytes += len(p)
	return c.ReaderAt.ReadAt(p, offset)
}

func TestSubtasksShareAFileAndResumeExactly(t *testing.T) {
	const rows = 2000
	in, out := save(t, filepath.Join(t.TempDir(), "in"), libraryFile(t, rows, 18_000)), t.TempDir()
	var seen, readers atomic.Int64
	r := newRig(t, func(job *stream.Job) {
		stream.Read(job, "in", Source[event](in, file.Rate(6000))).Write("out", func(s *stream.Subtask) func(event) error {
			write := Sink[event](out)(s)
			return func(e event) error {
				seen.Add(1)
				readers.Or(1 << s.Index())
				return write(e)
			}
		})
	})
	random := rand.New(rand.NewPCG(1, 1))
	for range 5 {
		enough, attempt := seen.Load()+random.Int64N(150), r.start(2+random.IntN(2))
		eventually(t, "more is read", func() bool { return seen.Load() > enough || hasEnded(attempt.Done()) })
		_ = attempt.Checkpoint(weirpb.Barrier_SETTLED) // The job may have finished.
		attempt.Kill()
	}
	must(t, r.start(3).Wait())
	equal(t, slices.SortedFunc(slices.Values(mustRead[event](t, out)), byNumber), events(rows))
	if readers.Load()&3 != 3 {
		t.Fatalf("the subtasks that read the file were %b", readers.Load())
	}
}

func hasEnded(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func TestS3HoldsFilesThatAreWrittenThroughACrash(t *testing.T) {
	out := s3test.New(t).Use(t) + "/out"
	in := save(t, filepath.Join(t.TempDir(), "in"), libraryFile(t, 1000, 0))
	var seen collected[event]
	r := newRig(t, func(job *stream.Job) {
		records := stream.Read(job, "in", Source[event](in, file.Rate(4000), file.Watch(time.Hour), file.UploadWait(0)))
		records.Write("out", Sink[event](out))
		records.Write("seen", seen.sink)
	})
	past := time.Now().Add(-time.Hour)
	must(t, os.Chtimes(in, past, past))
	attempt := r.start(1)
	for _, enough := range []int{100, 200, 300} {
		eventually(t, "more is read", func() bool { return seen.count() >= enough })
		must(t, attempt.Checkpoint(weirpb.Barrier_SETTLED))
	}
	attempt.Kill()
	attempt = r.start(2)
	eventually(t, "all is published", func() bool {
		must(t, attempt.Checkpoint(weirpb.Barrier_ALIGNED))
		return len(mustRead[event](t, out)) >= 1000
	})
	equal(t, slices.SortedFunc(slices.Values(mustRead[event](t, out)), byNumber), events(1000))
}

func TestASchemaThatDoesNotFitIsNamedBeforeAnyRecordIsRead(t *testing.T) {
	type item struct{ Price float32 }
	type wanted struct {
		ID    int
		When  time.Time
		Items []item
		Note  string
	}
	type found struct {
		ID    string
		When  int64
		Items []struct{ Price float64 }
	}
	dir := t.TempDir()
	good, _ := write(t, []wanted{{}})
	bad, _ := write(t, []found{{}})
	must(t, cmp.Or(os.Rename(good, dir+"/a"), os.Rename(bad, dir+"/z")))
	var got collected[wanted]
	r := newRig(t, func(job *stream.Job) { stream.Read(job, "in", Source[wanted](dir)).Write("out", got.sink) })
	r.fails(dir+"/z", "does not fit", "ID: a int cannot hold the column, which is STRING", "When: a time.Time cannot",
		"Items[].Price: a float32 cannot hold the column, which is DOUBLE", `Note: the file has no such column, only "ID", "When", "Items"`)
	equal(t, got.records, nil)
	must(t, r.start(1).Wait())
	equal(t, got.records, []wanted{{}})
}

func TestADamagedFileNamesItselfAndCanBeSkipped(t *testing.T) {
	whole := libraryFile(t, 300, 0)
	flipped := slices.Clone(whole)
	flipped[bytes.Index(whole, []byte("tag257tag258"))]++
	for name, test := range map[string]struct {
		contents []byte
		phrase   string
	}{
		"empty": {nil, "damaged or incomplete"}, "cut": {whole[:len(whole)-9], "damaged or incomplete"},
		"text": {[]byte("N,Tags\n1,a\n"), "damaged or incomplete"}, "flipped": {flipped, "the column Tags"},
	} {
		path := save(t, filepath.Join(t.TempDir(), name), test.contents)
		var got collected[event]
		r := newRig(t, func(job *stream.Job) { stream.Read(job, "in", Source[event](path)).Write("out", got.sink) })
		r.fails(path, test.phrase)
		got.records = nil
		must(t, r.start(1).Wait())
		equal(t, got.records, events(len(got.records)))
		if name == "flipped" && (len(got.records) < 200 || len(got.records) > 257) {
			t.Errorf("%d rows came before the damage", len(got.records))
		}
	}
}

func TestAPageThatClaimsTooManyBytesIsRefused(t *testing.T) {
	path, _ := write(t, events(40))
	whole, err := os.ReadFile(path)
	must(t, err)
	// The first header follows four magic bytes. Its second field, the uncompressed size, has its value at byte 7.
	_, length := binary.Uvarint(whole[7:])
	header := slices.Concat(binary.AppendVarint(nil, math.MaxInt32), whole[7+length:][:40])
	copy(whole[7:], header)
	for _, readAhead := range []int{16, 4096} {
		table, err := openTable[event](file.Input{SectionReader: io.NewSectionReader(bytes.NewReader(whole), 0, int64(len(whole))), ReadAhead: readAhead})
		must(t, err)
		err = table.Read(0, 0, func(*file.Row[event]) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "claims 2147483647 bytes") {
			t.Errorf("the error is %v", err)
		}
	}
}

// Only the footer and the pages' headers have no checksum.
func TestNoChangedByteGivesWrongRowsInSilence(t *testing.T) {
	want := events(40)
	path, _ := write(t, want)
	whole, err := os.ReadFile(path)
	must(t, err)
	for i := range whole {
		contents := slices.Clone(whole)
		contents[i] ^= 1 << (i % 8)
		var got []event
		table, err := openTable[event](file.Input{SectionReader: io.NewSectionReader(bytes.NewReader(contents), 0, int64(len(contents))), ReadAhead: 4096})
		for block := 0; err == nil && block < len(table.Blocks); block++ {
			err = table.Read(block, 0, func(row *file.Row[event]) error { got = append(got, row.Record); return row.Fault })
		}
		if err == nil {
			equal(t, got, want)
		}
	}
}

func TestWatchWaitsForAWholeFileAndNoticesOneThatIsRewritten(t *testing.T) {
	dir, whole := t.TempDir(), libraryFile(t, 150, 0)
	past := time.Now().Add(-time.Minute)
	put := func(name string, contents []byte) {
		past = past.Add(time.Second)
		must(t, os.Chtimes(save(t, filepath.Join(dir, name), contents), past, past))
	}
	put("a", whole[:len(whole)/2])
	put("b", libraryFile(t, 1, 0))
	var got collected[event]
	attempt := newRig(t, func(job *stream.Job) {
		stream.Read(job, "in", Source[event](dir, file.Watch(time.Millisecond), file.UploadWait(time.Hour))).Write("out", got.sink)
	}).start(1)
	eventually(t, "the whole file is read", func() bool { return got.count() == 1 })
	put("a", whole)
	eventually(t, "the other is read", func() bool { return got.count() == 151 })
	put("a", libraryFile(t, 151, 0))
	wantError(t, attempt.Wait(), dir+"/a", "replaced or rewritten")
	equal(t, got.records[1:], events(150))
}

func TestATestCanSendAFile(t *testing.T) {
	streamtest.Run(t, func(job *stream.Job) { stream.Read(job, "in", Source[event]("in")).Write("out", Sink[event]("out")) }, func(job *streamtest.Job) {
		in, out := streamtest.Input[event](job, "in"), streamtest.Output[event](job, "out")
		in.SendRaw(string(libraryFile(t, 3, 0)))
		out.Expect(events(3)...)
	})
}

func TestTheRowsOfManyCheckpointsBecomeOnePage(t *testing.T) {
	path := writeInPieces(t, events(200), 10)
	equal(t, mustRead[event](t, path), events(200))
	f := openWritten(t, path)
	page, err := f.RowGroups()[0].ColumnChunks()[0].Pages().ReadPage()
	must(t, err)
	equal(t, []int64{page.NumRows()}, []int64{200})
}

func TestLargeAndSmallPiecesAreJoinedInOrderAsRowGroups(t *testing.T) {
	want, long := events(400), []string{strings.Repeat("x", 1<<20)}
	for i := 0; i < len(want); i += 6 {
		want[i].Tags = long
	}
	path := writeInPieces(t, want, 2)
	equal(t, mustRead[event](t, path), want)
	equal(t, []int{len(openWritten(t, path).RowGroups())}, []int{2})
}

// writeInPieces makes the file that a sink would, if a checkpoint came after each n records.
func writeInPieces[T any](t *testing.T, records []T, n int) string {
	format, err := newSinkFormat[T](file.Usual)
	must(t, err)
	var pieces []byte
	for part := range slices.Chunk(records, n) {
		var cells []byte
		for _, record := range part {
			cells, err = format.Append(cells, record)
			must(t, err)
		}
		pieces, err = format.Pack(pieces, cells)
		must(t, err)
	}
	var whole bytes.Buffer
	must(t, format.Join(t.Context(), &whole, io.NewSectionReader(bytes.NewReader(pieces), 0, int64(len(pieces)))))
	return save(t, filepath.Join(t.TempDir(), "joined.parquet"), whole.Bytes())
}
