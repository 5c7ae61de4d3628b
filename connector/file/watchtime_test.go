package file

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
)

func TestWatchedFilesThatComeInOrderAreNeverLate(t *testing.T) {
	r := newRig(t)
	r.build = func(job *stream.Job) {
		seconds := stream.Read(job, "in", JSON[int64](r.in, Watch(time.Millisecond))).WithEventTime(func(n int64) time.Time { return time.Unix(n, 0) })
		stream.Process(stream.KeyBy(seconds, itself), "check", func(s *stream.Scope[int64], emit func(string)) func(int64) error {
			timer := stream.NewTimer(s, "due", func(time.Time) error {
				emit(fmt.Sprint(s.Key()))
				return nil
			})
			return func(n int64) error {
				timer.Set(s.Time())
				if s.Time().Before(s.Watermark()) {
					return fmt.Errorf("second %d came with the watermark at %d", n, s.Watermark().Unix())
				}
				return nil
			}
		}).Write("out", LineSink(r.out))
	}
	var want []string
	for _, parallelism := range []int{8, 3} {
		r.start(parallelism).checkpoint()
		for _, files := range []int{1, 6, 6, 6, 6, 6} {
			for range files {
				second := fmt.Sprint(len(want))
				r.drop(second, second+"\n")
				want = append(want, second)
			}
			r.commits(want...)
		}
	}
}

func itself(n int64) int64 { return n }

// leads runs a source of seconds into an operator that notes how far each record is ahead of the watermark.
// A record that is late has a negative lead.
func (r *rig) leads(source stream.Source[int64, Position]) (leads func() []time.Duration) {
	var mu sync.Mutex
	var all []time.Duration
	r.build = func(job *stream.Job) {
		seconds := stream.Read(job, "in", source).WithEventTime(func(n int64) time.Time { return time.Unix(n, 0) })
		stream.Process(stream.KeyBy(seconds, itself), "check", func(s *stream.Scope[int64], _ func(string)) func(int64) error {
			return func(int64) error {
				mu.Lock()
				defer mu.Unlock()
				all = append(all, s.Time().Sub(s.Watermark()))
				return nil
			}
		})
	}
	return func() []time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(all)
	}
}

func count(leads []time.Duration, holds func(time.Duration) bool) int {
	return len(slices.DeleteFunc(slices.Clone(leads), func(lead time.Duration) bool { return !holds(lead) }))
}

func late(lead time.Duration) bool { return lead < 0 }

// racing is a store in which files arrive during a listing, which sees the later and misses the earlier.
type racing struct {
	store
	listings *int
}

func (r racing) find(ctx context.Context, pattern string) ([]entry, error) {
	found, err := r.store.find(ctx, pattern)
	*r.listings++
	last := min(2**r.listings, len(found)-1)
	if last == len(found)-1 {
		return found, err
	}
	return slices.Concat(found[:last-1], found[last:last+1]), err
}

func TestAFileThatAListingMissesIsNotLate(t *testing.T) {
	const files = 10
	r := newRig(t)
	for i := range files {
		r.drop(fmt.Sprint(i), fmt.Sprintln(i))
	}
	leads := r.leads(func(s *stream.Subtask) stream.Reader[int64, Position] {
		source := JSON[int64](r.in, Watch(50*time.Millisecond))(s).(*reader[int64])
		source.files = racing{source.files, new(int)}
		return source
	})
	r.start(2).until("all files are read", func() bool { return len(leads()) == files })
	if n := count(leads(), late); n > 0 {
		t.Errorf("%d of %d files were late", n, files)
	}
}

func TestAStalledFileHoldsTheWatermarkAndNoOtherFileUp(t *testing.T) {
	r := newRig(t)
	r.write("a", "1\n2")
	r.drop("b", "30\n")
	leads := r.leads(JSON[int64](r.in, Watch(often), impatient))
	r.start(2).until("the whole lines are read", func() bool { return len(leads()) == 2 })
	r.drop("c", "40\n")
	r.until("a later file is read", func() bool { return len(leads()) == 3 })
	r.append("a", "0\n")
	r.until("the rest is read", func() bool { return len(leads()) == 4 })
	if n := count(leads(), late); n > 0 {
		t.Errorf("%d records were late", n)
	}
}

func TestTheWatermarkMovesWhileNewFilesKeepComing(t *testing.T) {
	r, second := newRig(t), 0
	leads := r.leads(JSON[int64](r.in, Watch(often), func(c *sourceConfig) { c.settle = 100 * time.Millisecond }))
	r.start(1).until("a record comes close behind the watermark", func() bool {
		second++
		r.write(".new", fmt.Sprintln(second))
		r.rename(".new", fmt.Sprint(second))
		return count(leads(), func(lead time.Duration) bool { return lead < 24*time.Hour }) > 0
	})
	r.until("all files are read", func() bool { return len(leads()) == second })
	if n := count(leads(), late); n > 0 {
		t.Errorf("%d of %d files were late", n, second)
	}
}

// Records that are far ahead of the watermark are those that windows must hold.
func TestTheWatermarkFollowsTheReadingOfManyFiles(t *testing.T) {
	const files, lines = 1000, 200
	for name, options := range map[string][]Option{"once": nil, "Watch": {Watch(time.Second)}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for i, place := range rand.New(rand.NewPCG(1, 0)).Perm(files) { // The names say nothing of the order.
				var text []byte
				for line := range lines {
					text = fmt.Appendln(text, i*lines+line)
				}
				r.drop(fmt.Sprint(place), string(text))
			}
			r.run.Interval = 100 * time.Millisecond
			leads := r.leads(JSON[int64](r.in, append(options, Rate(200_000))...))
			r.start(2).until("a part is read", func() bool { return len(leads()) > files*lines/3 })
			r.stop()
			r.start(3).until("all is read", func() bool { return len(leads()) >= files*lines })
			all := leads()
			far := count(all, func(lead time.Duration) bool { return lead > files*lines/4*time.Second })
			if len(all) != files*lines || count(all, late) > 0 || far > len(all)/2 {
				t.Errorf("of %d records, %d were late and %d were far ahead of the watermark", len(all), count(all, late), far)
			}
		})
	}
}
