//go:build connectors

package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	pq "github.com/parquet-go/parquet-go"
	"github.com/shopspring/decimal"

	"github.com/weirstream/weir/connector/file"
)

// judged is a row of testdata/judges.py.
type judged struct {
	ID       int64            `json:"id"`
	Small    int8             `json:"small"`
	Unsigned uint64           `json:"unsigned"`
	Flag     bool             `json:"flag"`
	Ratio    float64          `json:"ratio"`
	Single   float32          `json:"single"`
	Name     *string          `json:"name"`
	Unique   string           `json:"unique"`
	Raw      []byte           `json:"raw"`
	At       time.Time        `json:"at"`
	Day      time.Time        `parquet:"day,date"`
	Price    decimal.Decimal  `parquet:"price,decimal(9,2)"`
	Wide     decimal.Decimal  `json:"wide"`
	Key      uuid.UUID        `json:"key"`
	Tags     []*int32         `json:"tags"`
	Counts   map[string]int64 `json:"counts"`
	Items    []judgedItem     `json:"items"`
	Place    *judgedPlace     `json:"place"`
}

type judgedItem struct {
	SKU   string `json:"sku"`
	Sizes []int  `json:"sizes"`
}

type judgedPlace struct {
	City string `json:"city"`
	Zip  *int   `json:"zip"`
}

func unless[T any](absent bool, value T) (zero T) {
	if absent {
		return zero
	}
	return value
}

func judgedRows() (rows []judged) {
	wideStep := decimal.RequireFromString("1000000000000000000000.000000001")
	for i := range 3000 {
		key := uuid.UUID{0: 0x80}
		binary.BigEndian.PutUint16(key[14:], uint16(i))
		counts := map[string]int64{}
		if i%2 == 0 {
			counts[fmt.Sprint("k", i%3)] = int64(i)
		}
		rows = append(rows, judged{
			ID: int64(i - 5), Small: int8(i%256 - 128), Unsigned: math.MaxUint64 - uint64(i), Flag: i%3 == 0, Ratio: float64(i) / 8, Single: float32(i) / 4,
			Name: unless(i%7 == 0, new(strings.Repeat("é", i%50))), Unique: fmt.Sprintf("%060d", i), Raw: []byte{255, byte(i)},
			At: time.UnixMicro(int64(i-1000) * 123_456_789_012).UTC(), Day: time.Date(1969, 12, 1+i, 0, 0, 0, 0, time.UTC),
			Price: decimal.New(int64(i*101-5000), -2), Wide: wideStep.Mul(decimal.New(int64(i-1500), 0)), Key: key,
			Tags: unless(i%5 == 0, []*int32{new(int32(0)), nil, new(int32(2))}[:i%4]), Counts: counts,
			Items: []judgedItem{{"s0", []int{}}, {"s1", []int{0}}}[:i%3],
			Place: unless(i%4 == 0, &judgedPlace{fmt.Sprint("c", i%9), unless(i%3 == 0, new(i))}),
		})
	}
	return rows
}

func judge(t *testing.T, args ...string) {
	t.Helper()
	python := cmp.Or(os.Getenv("WEIR_TEST_PYTHON"), "python3")
	if out, err := exec.CommandContext(t.Context(), python, append([]string{"testdata/judges.py"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\n`make test-connectors` installs pyarrow and DuckDB", err, out)
	}
}

func TestPyarrowAndDuckDBReadOurFiles(t *testing.T) {
	t.Parallel()
	rows := judgedRows()
	snappy, _ := write(t, rows)
	zstd, _ := write(t, rows, file.Zstd[judged]())
	gzip, _ := write(t, rows, file.Gzip[judged]())
	judge(t, "check", snappy, zstd, gzip, writeInPieces(t, rows, 10), writeInPieces(t, rows, 700))
}

func TestWeReadTheFilesOfPyarrowAndDuckDB(t *testing.T) {
	t.Parallel()
	dir, want := t.TempDir(), judgedRows()
	judge(t, "write", dir)
	paths, err := filepath.Glob(dir + "/[^.]*")
	must(t, err)
	equal(t, []int{len(paths)}, []int{26})
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			got := mustRead[judged](t, path)
			got[1500].Wide = got[1500].Wide.Mul(decimal.New(1, 0)) // A zero has several forms in memory.
			equal(t, got, want)
		})
	}
	equal(t, mustRead[judged](t, dir+"/.empty"), nil)
	type rare struct {
		Nothing *string
		Clock   time.Duration
		Local   time.Time
		Kind    string
		Shouted float64
	}
	equal(t, mustRead[rare](t, dir+"/.rare"), []rare{{nil, time.Hour + 2*time.Minute + 3*time.Second, time.Unix(0, 1).UTC(), "a", 1}})
}

// listGroup marks a group as a LIST, whatever it holds.
type listGroup struct{ pq.Group }

func (listGroup) Type() pq.Type { return pq.List(pq.String()).Type() }

// Neither judge writes the layouts of early Avro, Thrift and protobuf writers. So the library does, and pyarrow confirms what they mean.
func TestListsOfOldLayoutsAreReadAsPyarrowReadsThem(t *testing.T) {
	t.Parallel()
	var contents bytes.Buffer
	w := pq.NewWriter(&contents, pq.NewSchema("old", pq.Group{
		"bare":      pq.Repeated(pq.Int(64)),
		"structs":   listGroup{pq.Group{"structs_tuple": pq.Repeated(pq.Group{"n": pq.Int(64)})}},
		"two_level": listGroup{pq.Group{"array": pq.Repeated(pq.Int(64))}},
	}))
	number := func(n int64, repeated, column int) pq.Value { return pq.Int64Value(n).Level(repeated, 1, column) }
	none := func(column int) pq.Value { return pq.NullValue().Level(0, 0, column) }
	_, err := w.WriteRows([]pq.Row{{number(1, 0, 0), number(2, 1, 0), number(4, 0, 1), number(5, 1, 1), number(3, 0, 2)}, {none(0), none(1), none(2)}})
	must(t, cmp.Or(err, w.Close()))
	path := save(t, filepath.Join(t.TempDir(), "old"), contents.Bytes())
	judge(t, "check-lists", path)

	type element struct{ N int }
	type old struct {
		Bare     []int
		TwoLevel []int `json:"two_level"`
		Structs  []element
	}
	equal(t, mustRead[old](t, path), []old{{[]int{1, 2}, []int{3}, []element{{4}, {5}}}, {[]int{}, []int{}, []element{}}})
}
