package streamtest_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

func TestATestReadsTheStateOfAKey(t *testing.T) {
	build := func(job *stream.Job) {
		words := stream.Read(job, "words", generator.New(0, func(uint64) string { return "" }))
		byLength := stream.KeyBy(words, func(word string) int { return len(word) })
		stream.Process(byLength, "index", func(s *stream.Scope[int], _ func(int)) func(string) error {
			last, all, counts := stream.NewValue[string](s, "last"), stream.NewList[string](s, "all"), stream.NewMap[string, int32](s, "counts")
			return func(word string) error {
				n, _ := counts.Get(word)
				counts.Set(word, n+1)
				last.Set(word)
				all.Append(word)
				return nil
			}
		}).Write("out", func(*stream.Subtask) func(int) error { return func(int) error { return nil } })
	}
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		streamtest.Output[int](job, "out")
		streamtest.Input[string](job, "words").Send("to", "be", "not", "to")
		if last, found := streamtest.ValueOf[string](job, "index/last", 3); last != "not" || !found {
			t.Errorf("the value is %q", last)
		}
		if last, found := streamtest.ValueOf[string](job, "index/last", 4); found {
			t.Errorf("a key that had no record holds %q", last)
		}
		job.End()
		if all := streamtest.ListOf[string](job, "index/all", 2); !slices.Equal(all, []string{"to", "be", "to"}) {
			t.Errorf("the list is %q", all)
		}
		if counts := streamtest.MapOf[string, int64](job, "index/counts", 2); !maps.Equal(counts, map[string]int64{"to": 2, "be": 1}) {
			t.Errorf("the map is %v", counts)
		}
	})
}
