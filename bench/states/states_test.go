//go:build unix

package states

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

const (
	// memory gives Pebble a cache of 6.7 MiB, which holds about cached records of a join.
	memory = 32 << 20
	cached = 16_000
)

// A bid comes each millisecond. It takes about 100 bytes, as in Nexmark.
type bid struct {
	Number, Auction, Price int64
	Channel, Extra         string
}

// mix is the SplitMix64 generator's output number x.
func mix(x uint64) uint64 {
	z := (x + 1) * 0x9E3779B97F4A7C15
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}

var letters = func() string {
	text := make([]byte, 1<<20)
	for i := range text {
		text[i] = 'a' + byte(mix(uint64(i))%26)
	}
	return string(text)
}()

func bids(job *stream.Job, count, auctions int) stream.Stream[bid] {
	channels := []string{"Apple", "Google", "Facebook", "Baidu"}
	return stream.Read(job, "bids", generator.New(uint64(count), func(i uint64) bid {
		r := mix(i)
		price := 100 * math.Pow(10, 6*float64(mix(r)>>11)/(1<<53))
		return bid{int64(i), int64(r >> 1 % uint64(auctions)), int64(price), channels[r>>60%4], letters[r>>40%(1<<19):][:72]}
	})).WithEventTime(func(b bid) time.Time { return time.UnixMilli(b.Number) })
}

func byAuction(in stream.Stream[bid]) stream.Keyed[int64, bid] {
	return stream.KeyBy(in, func(b bid) int64 { return b.Auction })
}

func every(n int64, in stream.Stream[bid]) stream.Stream[bid] {
	return stream.Filter(in, func(b bid) bool { return b.Number%n == 0 })
}

func discard[T any](*stream.Subtask) func(T) error { return func(T) error { return nil } }

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure runs a job of so many records on each backend, with a checkpoint every second.
func measure(b *testing.B, records int, memory int64, build func(*stream.Job)) {
	graph, err := jobtest.Compile("states", build)
	if err != nil {
		b.Fatal(err)
	}
	for _, backend := range []weirpb.Backend{weirpb.Backend_HEAP, weirpb.Backend_PEBBLE} {
		b.Run(backend.String(), func(b *testing.B) {
			start := cpuTime(b)
			for b.Loop() {
				dir := b.TempDir()
				run := local.NewRun(local.Options{
					Dir: dir, Storage: storage.Dir(filepath.Join(dir, "storage")),
					Memory: memory, Interval: time.Second, Now: time.Now, Log: zap.NewNop(),
				})
				if err := run.Start(graph, 1, backend).Wait(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64((cpuTime(b)-start).Microseconds())/float64(b.N*records), "cpu-µs/record")
		})
	}
}

// atTwoSizes measures a job that keeps each record for a span, in which 5 and 50 times as many come as the cache holds.
func atTwoSizes(b *testing.B, build func(in stream.Stream[bid], span time.Duration)) {
	for _, times := range []int{5, 50} {
		b.Run(fmt.Sprintf("%dx", times), func(b *testing.B) {
			kept := times * cached
			records := max(2*kept, 25*cached)
			measure(b, records, memory, func(job *stream.Job) { build(bids(job, records, kept/4), time.Duration(kept)*time.Millisecond) })
		})
	}
}

// BenchmarkIntervalJoin is like Nexmark's q7. It keeps bids by price, so most have a key to themselves.
func BenchmarkIntervalJoin(b *testing.B) {
	atTwoSizes(b, func(in stream.Stream[bid], span time.Duration) {
		price := func(b bid) int64 { return b.Price }
		stream.Join(stream.KeyBy(in, price), stream.KeyBy(every(10_000, in), price)).DropLate().Within("join", 0, span).Write("out", discard)
	})
}

func BenchmarkWindowJoin(b *testing.B) {
	atTwoSizes(b, func(in stream.Stream[bid], span time.Duration) {
		stream.Join(byAuction(in), byAuction(every(16, in))).DropLate().InWindows("join", stream.Tumbling(span)).Write("out", discard)
	})
}

func BenchmarkProcessWindows(b *testing.B) {
	atTwoSizes(b, func(in stream.Stream[bid], span time.Duration) {
		stream.ProcessWindows(byAuction(in).Window(stream.Tumbling(span)).DropLate(), "sum", func(w stream.Window[int64, iter.Seq[bid]], emit func(int64)) error {
			var sum int64
			for b := range w.Value {
				sum += b.Price
			}
			emit(sum)
			return nil
		}).Write("out", discard)
	})
}

// measureValue changes a value for each bid, with Get and Set and then with Update. The values fit in the cache.
func measureValue[T any](b *testing.B, change func(*T, bid)) {
	const records, auctions = 1_000_000, 10_000
	for _, inPlace := range []bool{false, true} {
		b.Run("inPlace="+strconv.FormatBool(inPlace), func(b *testing.B) {
			measure(b, records, 1<<30, func(job *stream.Job) {
				stream.Process(byAuction(bids(job, records, auctions)), "value", func(s *stream.Scope[int64], _ func(int)) func(bid) error {
					state := stream.NewValue[T](s, "value")
					return func(next bid) error {
						if inPlace {
							state.Update(func(value *T) { change(value, next) })
							return nil
						}
						value, _ := state.Get()
						change(&value, next)
						state.Set(value)
						return nil
					}
				}).Write("out", discard)
			})
		})
	}
}

func BenchmarkProfile(b *testing.B) {
	type profile struct {
		Channel, Extra string
		ByChannel      map[string]int
	}
	measureValue(b, func(p *profile, next bid) {
		if p.ByChannel == nil {
			p.ByChannel = map[string]int{}
		}
		p.Channel, p.Extra = next.Channel, next.Extra
		p.ByChannel[next.Channel]++
	})
}

func BenchmarkTopTen(b *testing.B) {
	measureValue(b, func(top *[]bid, next bid) {
		if i, _ := slices.BinarySearchFunc(*top, next, func(a, b bid) int { return cmp.Compare(b.Price, a.Price) }); i < 10 {
			*top = slices.Insert((*top)[:min(len(*top), 9)], i, next)
		}
	})
}

func BenchmarkDeduplicate(b *testing.B) {
	const records = 2_000_000
	measure(b, records, 1<<30, func(job *stream.Job) {
		stream.Deduplicate(byAuction(bids(job, records, records)), "once", stream.EventTimeTTL(records/4*time.Millisecond)).Write("out", discard)
	})
}

// BenchmarkNoState is the cost of all but the state.
func BenchmarkNoState(b *testing.B) {
	const records = 2_000_000
	measure(b, records, 1<<30, func(job *stream.Job) {
		stream.Process(byAuction(bids(job, records, 1)), "nothing", func(s *stream.Scope[int64], _ func(int)) func(bid) error {
			return discard[bid](s.Subtask)
		}).Write("out", discard)
	})
}

// BenchmarkColdCount is one subtask of the row count-cold of package bench, at a quarter of its size.
func BenchmarkColdCount(b *testing.B) {
	const records, keys = 15_000_000 / 4, 50_000_000 / 4
	measure(b, records, 256<<20/4, func(job *stream.Job) {
		in := stream.Read(job, "keys", generator.New(records, func(i uint64) uint64 { return mix(i) >> 1 % keys }))
		stream.Process(stream.KeyBy(in, func(key uint64) uint64 { return key }), "count", func(s *stream.Scope[uint64], _ func(int)) func(uint64) error {
			count := stream.NewValue[uint64](s, "count")
			return func(uint64) error {
				n, _ := count.Get()
				count.Set(n + 1)
				return nil
			}
		}).Write("out", discard)
	})
}
