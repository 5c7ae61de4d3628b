package snapshot

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	gojson "github.com/goccy/go-json"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/state/entries"
)

func TestDumpWritesTheEntries(t *testing.T) {
	var text strings.Builder
	must(0, shop(t, 2, shopChain()).open().Dump(t.Context(), "", &text))
	if got := slices.Sorted(strings.SplitSeq(strings.TrimSuffix(text.String(), "\n"), "\n")); !slices.Equal(got, shopEntries) {
		t.Errorf("got\n%s", &text)
	}
}

type customer struct {
	Name, City string
	Orders     int
	Spent      float64
	Last       time.Time
	Items      []string
}

// BenchmarkDump times what `weir state dump` does, beside a loop that reads the
// same entries, decodes them into their Go type and writes that with go-json.
func BenchmarkDump(b *testing.B) {
	for name, items := range map[string]int{"small": 2, "large": 200} {
		b.Run(name, func(b *testing.B) {
			var puts []entries.Entry
			for i := range 2_000_000 / (items + 18) {
				c := customer{fmt.Sprint("Customer ", i), "Zürich", i % 50, float64(i) / 100, time.Unix(int64(i), 0).UTC(), strings.Fields(strings.Repeat("sku-123456 ", items))}
				puts = append(puts, put("cart", fmt.Sprint("customer-", i), nil, value(c)))
			}
			count, f := len(puts), shop(b, 1, [][]entries.Entry{puts})
			f.manifest.Plan.Operators[1].States[0].ValueSchema = schema[customer]()
			r := f.open()
			dump, loop := time.Duration(math.MaxInt64), time.Duration(math.MaxInt64)
			for b.Loop() {
				start := cpuTime()
				must(0, r.Dump(b.Context(), "users/cart", io.Discard))
				between := cpuTime()
				dumpCustomers(b, r)
				dump, loop = min(dump, between-start), min(loop, cpuTime()-between)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(dump)/float64(count), "job-ns/record")
			b.ReportMetric(float64(loop)/float64(count), "loop-ns/record")
			b.ReportMetric(100*float64(loop)/float64(dump), "%-of-loop")
		})
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func dumpCustomers(b *testing.B, r *Reader) {
	out, values := bufio.NewWriter(io.Discard), must(codec.For[customer]())
	encoder := gojson.NewEncoder(out)
	line := &struct {
		State string   `json:"state"`
		Key   string   `json:"key"`
		Value customer `json:"value"`
	}{State: "users/cart"}
	for it, err := range must(r.views(line.State))[0].items(b.Context(), allGroups) {
		line.Key, line.Value = string(must(it, err).key), customer{}
		must(0, values.Decode(it.value, &line.Value))
		must(0, encoder.Encode(line))
	}
}
