package file

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/stream"
)

// ByTime puts each record in the folder of its event time, and marks a folder with an empty file _SUCCESS once it is complete.
// The layout is as for [time.Time.Format], such as "day=2006-01-02" or "2006/01/02/15", and the zone is the one whose clock it shows.
//
// A folder is complete when the watermark has passed its time in every subtask that is not idle, and all subtasks have
// published its files. The end of the input, or `weir stop --drain`, completes all folders. A folder with no records is not made.
// A record that is later still goes to a further file in its folder, and is counted as "late". The mark stays as it is.
func ByTime[T any](layout string, zone *time.Location) SinkOption[T] {
	return func(c *sinkConfig[T]) {
		c.calendar = &calendar{layout, zone}
		if !c.calendar.isValid() {
			c.err = fmt.Errorf(`ByTime(%q): give a time zone, and a short layout that shows the year and all units down to `+
				`a month, day or hour, such as "day=2006-01-02"`, layout)
		}
	}
}

// calendar divides time into periods, each with a folder.
type calendar struct {
	layout string
	zone   *time.Location
}

// maxEscapedFolder lets a folder's name be part of a note's.
const maxEscapedFolder = 100

// isValid reports whether each folder stands for one unbroken stretch of time.
func (c calendar) isValid() bool {
	folder := time.Date(2031, 11, 24, 21, 26, 53, 0, time.UTC).Format(c.layout)
	start, err := time.Parse(c.layout, folder)
	starts := []string{"2031-01-01 00:00:00", "2031-11-01 00:00:00", "2031-11-24 00:00:00", "2031-11-24 21:00:00"}
	return c.zone != nil && err == nil && slices.Contains(starts, start.Format(time.DateTime)) && len(url.QueryEscape(folder)) <= maxEscapedFolder
}

func (c calendar) folderAt(second int64) string {
	return time.Unix(second, 0).In(c.zone).Format(c.layout)
}

// endAfter returns the first later second that has another folder. A search needs no rules about clocks that change.
func (c calendar) endAfter(second int64) int64 {
	const longest = 367 * 24 * 60 * 60
	folder := c.folderAt(second)
	return second + int64(sort.Search(longest, func(later int) bool { return c.folderAt(second+int64(later)) != folder }))
}

// period is the time of one folder. Snapshots hold it, so its fields may be added to, and never changed.
type period struct {
	Folder string
	// End is the second, since 1970, that follows the period.
	End int64
}

const beforeAll, afterAll = math.MinInt64, math.MaxInt64

// periods is what a subtask knows of the folders that are not marked yet. All its times are seconds since 1970.
type periods struct {
	calendar
	progress func() stream.Progress
	late     stream.Counter
	// ends has the periods that have records and are not known to be marked, by folder. Checkpoints save it as unmarked.
	ends     map[string]int64
	unmarked *stream.OperatorList[period]
	// fresh has the periods that the subtask has yet to report.
	fresh []period

	// latest is the period of the last record, and has all times from since on.
	latest period
	since  int64

	// The subtask's watermark has passed the periods that end by reached.
	reached int64
	idle    bool
	// told is the last note that the subtask has reported, and wrote says that it has had records since.
	told  progressNote
	wrote bool
	// The periods that end by complete are so in all subtasks. The goroutine that commits sets it.
	complete atomic.Int64
}

func newPeriods(s *stream.Subtask, c calendar) *periods {
	p := &periods{
		calendar: c, progress: s.NeedsProgress("ByTime"), late: s.Counter("late"),
		ends: map[string]int64{}, unmarked: stream.NewNotes[period](s, "unmarked-folders"),
		reached: beforeAll, since: afterAll,
	}
	p.complete.Store(beforeAll)
	return p
}

// folderOf returns the folder for a record.
func (p *periods) folderOf(t time.Time) string {
	if second := t.Unix(); second < p.since || second >= p.latest.End {
		p.latest.Folder, p.since = p.folderAt(second), second
		end, known := p.ends[p.latest.Folder]
		if !known {
			end = p.endAfter(second)
			p.add(period{p.latest.Folder, end})
		}
		p.latest.End = end
	}
	p.wrote = true
	if p.latest.End <= max(p.reached, p.complete.Load()) {
		p.late.Add(1)
	}
	return p.latest.Folder
}

func (p *periods) add(one period) {
	if _, known := p.ends[one.Folder]; !known {
		p.ends[one.Folder], p.fresh = one.End, append(p.fresh, one)
	}
}

// advance takes in the subtask's progress, as a checkpoint begins.
func (p *periods) advance(c stream.Checkpoint) {
	if p.told.Number == 0 {
		for _, restored := range p.unmarked.Items {
			p.add(restored)
		}
	}
	now := p.progress()
	// Rounding keeps reached the same until the watermark enters the next period.
	p.reached, p.idle = max(p.reached, p.endAfter(now.Watermark.Unix())-1), now.Idle
	if c.Final() {
		p.reached = afterAll
	}
}

// hasPassed reports whether only late records can follow for a folder.
func (p *periods) hasPassed(folder string) bool {
	return p.ends[folder] <= max(p.reached, p.complete.Load())
}

// save forgets the periods that are marked, and puts the others into the subtask's state.
// It reports whether any waits only for other subtasks.
func (p *periods) save(drafts map[string]*draft) (waiting bool) {
	p.unmarked.Items, p.since = nil, afterAll
	for folder, end := range p.ends {
		isFresh := slices.Contains(p.fresh, period{folder, end})
		if end <= p.complete.Load() && drafts[folder] == nil && !isFresh {
			delete(p.ends, folder)
			continue
		}
		p.unmarked.Items = append(p.unmarked.Items, period{folder, end})
		waiting = waiting || end <= p.reached
	}
	return waiting
}
