package stream

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/stream/graph"
)

// StagedWithLimits is Staged with a smaller stage.
func StagedWithLimits[T any](write BatchWriter[T], bytes, files int) Sink[T] {
	return staged(func(*Subtask) BatchWriter[T] { return write }, stageLoad{bytes, files})
}

type stagedRecord struct {
	ID   int
	Name string
	Tags []string
}

var (
	stagedBatches = [][]stagedRecord{{{1, "a", nil}, {-2, "", []string{"x"}}}, {{3, "bc", nil}}}
	// The first version of the format, which every release must read.
	stagedFile = []byte("WEIRSTAG\x00\x00\x00\x01" +
		"\x00\x00\x00\x02\x00\x00\x00\x09" + "\x02\x01a\x00" + "\x03\x00\x02\x01x" +
		"\x00\x00\x00\x01\x00\x00\x00\x05" + "\x06\x02bc\x00")
)

func writeStage(t testing.TB, batches [][]stagedRecord) []byte {
	var w stageWriter
	dir, c := t.TempDir(), graph.CodecOf[stagedRecord]()
	for _, batch := range batches {
		var data []byte
		for _, record := range batch {
			data, _ = c.Append(data, &record)
		}
		if err := w.append(dir, len(batch), data); err != nil {
			t.Fatal(err)
		}
	}
	path, _ := w.finish()
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// readStage reads a file of the given size, which was written from stagedRecord, as records of type T.
func readStage[T any](file []byte, size int) (batches [][]T, err error) {
	r := &stageReader[T]{r: bytes.NewReader(file), left: int64(size), codec: graph.CodecOf[T]()}
	r.conversion, err = codec.NewConversion(graph.CodecOf[stagedRecord]().Schema(), r.codec.Schema())
	if err != nil {
		return nil, err
	}
	for batch, err := range r.batches {
		if err != nil {
			return nil, err
		}
		batches = append(batches, slices.Clone(batch.records))
	}
	return batches, nil
}

func TestTheStageFormatNeverChanges(t *testing.T) {
	if file := writeStage(t, stagedBatches); !bytes.Equal(file, stagedFile) {
		t.Errorf("wrote %q", file)
	}
	if batches, err := readStage[stagedRecord](stagedFile, len(stagedFile)); err != nil || !reflect.DeepEqual(batches, stagedBatches) {
		t.Errorf("read %v, %v", batches, err)
	}
	later := bytes.Replace(stagedFile, []byte("\x01"), []byte("\x02"), 1)
	if _, err := readStage[stagedRecord](later, len(later)); err == nil {
		t.Error("a later version was read")
	}
}

func TestAStageFileThatIsCutShortIsRefused(t *testing.T) {
	for n := range stagedFile {
		if batches, err := readStage[stagedRecord](stagedFile[:n], len(stagedFile)); err == nil {
			t.Errorf("its first %d bytes were read as %v", n, batches)
		}
	}
}

func FuzzStageFile(f *testing.F) {
	f.Add(stagedFile)
	f.Add([]byte(stageHeader + "\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, file []byte) {
		type evolved struct {
			Name string
			New  *int
		}
		converted, conversionErr := readStage[evolved](file, len(file))
		batches, err := readStage[stagedRecord](file, len(file))
		if both := errors.Join(err, conversionErr); both != nil && strings.Contains(both.Error(), "panic at") {
			t.Fatal(both)
		}
		if err != nil || len(batches) == 0 {
			return
		}
		if conversionErr != nil || len(converted) != len(batches) || converted[0][0].Name != batches[0][0].Name {
			t.Fatalf("%v was converted to %v, %v", batches, converted, conversionErr)
		}
		again := writeStage(t, batches)
		if twice, err := readStage[stagedRecord](again, len(again)); err != nil || !reflect.DeepEqual(twice, batches) {
			t.Fatalf("%v came back as %v, %v", batches, twice, err)
		}
	})
}
