package why

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weirstream/weir/jobmanager/flow"
)

func operatorIDs(t *flow.Task) (ids []string) {
	for _, operator := range t.Operators {
		ids = append(ids, operator.Id)
	}
	return ids
}

// chain names a task by its operators.
func chain(t *flow.Task) string {
	ids := operatorIDs(t)
	for i, id := range ids {
		ids[i] = strconv.Quote(id)
	}
	return strings.Join(ids, " → ")
}

func place(s *flow.Subtask) string {
	return fmt.Sprintf("subtask %d of %s on %s", s.Subtask, chain(s.Of), s.TaskManager)
}

func rate(perSecond float64) string {
	if perSecond < 10 {
		return fmt.Sprintf("%.1f records a second", perSecond)
	}
	return humanize.Comma(int64(math.Round(perSecond))) + " records a second"
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func span(d time.Duration) string { return d.Round(time.Second).String() }

func instant(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339) }

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}
