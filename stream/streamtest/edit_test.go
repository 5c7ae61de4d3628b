package streamtest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

func TestATestSetsDeletesAndErasesState(t *testing.T) {
	build := byWord(func(s *stream.Scope[string], emit func(string)) func(string) error {
		account, log, stock := stream.NewValue[inCents](s, "account"), stream.NewList[int](s, "log"), stream.NewMap[int, string](s, "stock")
		stream.NewWallTimer(s, "alarm", func(time.Time) error {
			emit("ring " + s.Key())
			return nil
		})
		return func(string) error {
			value, _ := account.Get()
			item, _ := stock.Get(7)
			emit(fmt.Sprintf("%v %v %q", value, slices.Collect(log.All()), item))
			return nil
		}
	})
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		in, out := ends(job)
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		must(streamtest.SetState(job, "op/account", "a", inCents{1, 5}))
		must(streamtest.SetState(job, "op/log", "a", []int{3, 4}))
		must(streamtest.SetMapEntry(job, "op/stock", "a", 7, "pear"))
		must(streamtest.SetState(job, "op/alarm", "b", job.Now()))
		if err := streamtest.SetState(job, "op/account", 1, inCents{}); err == nil || !strings.Contains(err.Error(), "the key must be a string") {
			t.Fatalf("a key of the wrong type gave %v", err)
		}
		in.Send("a")
		must(streamtest.DeleteState(job, "op/log", "a"))
		in.Send("a")
		must(streamtest.Erase(job, "a"))
		out.Expect("ring b", `{1 5} [3 4] "pear"`, `{1 5} [] "pear"`)
		job.ExpectNoState()
	})
}
