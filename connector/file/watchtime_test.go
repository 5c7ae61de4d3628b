package file

import (
	"fmt"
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
				if timer.Set(s.Time()); s.Time().Before(s.Watermark()) {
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
