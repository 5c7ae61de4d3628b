package parquet

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	pq "github.com/parquet-go/parquet-go"
)

func openWritten(t *testing.T, path string) *pq.File {
	contents, err := os.ReadFile(path)
	must(t, err)
	f, err := pq.OpenFile(bytes.NewReader(contents), int64(len(contents)))
	must(t, err)
	return f
}

// The library compares the values of each column, by its own rules for the column's type.
func TestStatisticsHaveTheLeastAndGreatestValueAndCountTheNulls(t *testing.T) {
	r, records := rand.New(rand.NewPCG(5, 0)), make([]everything, 1500)
	for i := range records {
		records[i] = randomEverything(r)
	}
	f := openWritten(t, writeInPieces(t, records, 350))
	for i, chunk := range f.RowGroups()[0].ColumnChunks() {
		var least, greatest pq.Value
		var nulls int64
		var damage error
		c := cursor{damage: &damage}
		for c.open(chunk); c.more(); {
			switch value := c.take().Clone(); {
			case value.IsNull():
				nulls++
			case least.IsNull():
				least, greatest = value, value
			case chunk.Type().Compare(value, least) < 0:
				least = value
			case chunk.Type().Compare(value, greatest) > 0:
				greatest = value
			}
		}
		stated := f.Metadata().RowGroups[0].Columns[i].MetaData
		got := stated.Statistics
		isBounded := chunk.Type().Kind() == pq.Boolean || bytes.Equal(got.MinValue, least.Bytes()) && bytes.Equal(got.MaxValue, greatest.Bytes())
		if !isBounded || got.NullCount != nulls {
			t.Errorf("%v has the statistics %+v, and %d nulls and values from %v to %v", stated.PathInSchema, got, nulls, least, greatest)
		}
	}
}

func TestAColumnWithANaNOrALongValueStatesNoBounds(t *testing.T) {
	type row struct {
		Float float64
		Text  string
	}
	records := make([]row, 30_000)
	records[15_000] = row{math.NaN(), strings.Repeat("z", maxBoundBytes+1)}
	for _, chunk := range openWritten(t, writeInPieces(t, records, 10_000)).Metadata().RowGroups[0].Columns {
		if got := chunk.MetaData.Statistics; got.MinValue != nil || got.MaxValue != nil {
			t.Errorf("%v has the statistics %+v", chunk.MetaData.PathInSchema, got)
		}
	}
}
