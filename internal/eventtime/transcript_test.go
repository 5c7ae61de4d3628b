package eventtime

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/transcript"
)

// In the transcripts, times are seconds since the epoch, "none" is NoWatermark and "end" is EndOfTime.
func TestTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/source_*.txt", func() transcript.Player { return &sourceStory{now: time.Unix(100_000, 0)} })
	transcript.Run(t, "testdata/task_*.txt", func() transcript.Player { return &taskStory{tracker: NewTracker()} })
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func parseTime(word string) int64 {
	if word == "none" {
		return NoWatermark
	}
	return int64(must(strconv.Atoi(word))) * 1e6
}

func showTime(micros int64) string {
	switch micros {
	case NoWatermark:
		return "none"
	case EndOfTime:
		return "end"
	}
	return strconv.FormatFloat(float64(micros)/1e6, 'f', -1, 64)
}

var activities = []string{"active", "idle", "closing", "ended"}

func show(p Progress) string { return showTime(p.Watermark) + " " + activities[p.Activity] }

// sourceStory plays the driver of a source.
type sourceStory struct {
	source *Source
	run    Run
	now    time.Time
}

func (s *sourceStory) Play(verb string, args []string) string {
	switch verb {
	case "source":
		s.start(args)
	case "restore":
		s.source.Restore(SplitID{Name: args[0]}, parseTime(args[1]), slices.Contains(args, "finished"))
	case "floor":
		s.run = s.source.NewRun(parseTime(args[0]))
	case "begin":
		s.source.BeginListing(s.now, s.now.UnixMicro(), !s.source.Listed())
	case "list":
		s.list(args)
	case "due":
		return fmt.Sprint(s.source.ListingDue(s.now))
	case "barrier":
		s.source.BeginBarrier()
		return map[bool]string{true: "waits for a listing"}[s.source.BarrierWantsListing()]
	case "wants-barrier":
		return fmt.Sprint(s.source.WantsBarrier())
	case "open":
		return s.open()
	case "wait":
		for left := must(time.ParseDuration(args[0])); left > 0; left -= TickInterval {
			s.tickAfter(TickInterval)
		}
	case "freeze":
		s.tickAfter(must(time.ParseDuration(args[0])))
	case "progress":
		s.source.ClearWatermarks()
		return show(s.source.Progress())
	case "loaded":
		return fmt.Sprint(s.source.Progress().Loaded)
	case "slowest":
		return s.source.Report().Slowest.ID.Name
	default:
		return s.playSplit(s.source.Split(SplitID{Name: verb}), args[0], args[1:])
	}
	return ""
}

// playSplit plays a line that starts with the name of a split.
func (s *sourceStory) playSplit(sp *Split, verb string, args []string) string {
	switch verb {
	case "gives":
		return s.give(sp, args)
	case "offers":
		s.source.Offered(sp, true)
	case "may-go-on":
		return fmt.Sprint(s.source.MayGoOn(sp, s.source.Pace(s.now)))
	case "catches-up":
		s.source.CaughtUp(sp)
	case "is-behind":
		s.source.Behind(sp)
	case "steps-aside":
		s.source.StepAside(sp)
	case "finishes":
		s.source.Closed(sp, false)
	default:
		panic("unknown command " + verb)
	}
	return ""
}

func (s *sourceStory) start(words []string) {
	settings := &Settings{MaxAhead: DefaultMaxAhead.Microseconds()}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		d, _ := time.ParseDuration(value)
		switch name {
		case "untimed":
			settings = nil
		case "disorder":
			settings.MaxDisorder = d.Microseconds()
		case "idle":
			settings.IdleAfter = d
		case "lag":
			settings.FollowsClock, settings.Lag = true, d
		}
	}
	s.source = NewSource(settings, slices.Contains(words, "series"))
	s.run = s.source.NewRun(NoWatermark)
}

// list ends a listing, and begins it first unless the story has.
func (s *sourceStory) list(words []string) {
	if s.source.listings.underWay == nil {
		s.Play("begin", nil)
	}
	found := Listing{Others: map[SplitID]bool{}, After: time.Minute}
	for _, word := range words {
		id := SplitID{Name: strings.Trim(word, "~?-")}
		switch {
		case word == "again":
			found.Again = true
		case word[0] == '?':
			found.Others[id] = true
		case word[0] == '-':
			found.Forgotten = append(found.Forgotten, id)
		default:
			found.Own = append(found.Own, Listed{ID: id, Endless: word[0] == '~'})
		}
	}
	s.source.EndListing(found, s.now)
}

func (s *sourceStory) open() string {
	var opened []string
	for sp := s.source.OpenNext(s.now); sp != nil; sp = s.source.OpenNext(s.now) {
		opened = append(opened, sp.ID.Name)
	}
	return strings.Join(opened, " ")
}

func (s *sourceStory) tickAfter(d time.Duration) {
	s.now = s.now.Add(d)
	s.source.Tick(s.now, s.now.UnixMicro())
}

// give emits a run of records, and returns the verdicts on those that did not count.
func (s *sourceStory) give(sp *Split, times []string) string {
	var verdicts []string
	s.source.Offered(sp, true)
	s.run.Begin(sp)
	for _, word := range times {
		if stamp := parseTime(word); !s.run.Add(stamp) {
			verdicts = append(verdicts, map[Verdict][]string{Ahead: {"ahead"}, BelowFloor: {"below the floor"}}[s.run.Examine(stamp, s.now.UnixMicro())]...)
		}
	}
	s.source.EndRun(sp, &s.run, s.now)
	s.source.Taken(sp)
	return strings.Join(verdicts, ", ")
}

// taskStory plays a task that is no source, and the senders of its channels.
type taskStory struct {
	inputs  *Inputs
	tracker *Tracker
	timers  []int64
}

func (s *taskStory) Play(verb string, args []string) string {
	t := s.tracker
	switch verb {
	case "channels":
		var channels []Channel
		for _, word := range args {
			origin := max(strings.IndexByte("abc", word[0]), 0)
			channels = append(channels, Channel{Timed: word != "untimed", Lineage: Lineage{origin, strings.HasSuffix(word, "*")}})
		}
		s.inputs = NewInputs(channels, time.Time{})
	case "task":
		t.Begin(Traits{Keyed: slices.Contains(args, "keyed"), HasTimers: slices.Contains(args, "timers"), EmitsAtEnd: slices.Contains(args, "hooks")}, parseTime(args[0]))
	case "timers":
		for _, word := range args {
			s.timers = append(s.timers, parseTime(word))
		}
	case "channel":
		p := Progress{Watermark: parseTime(args[1]), Activity: Activity(slices.Index(activities, args[2]))}
		s.inputs.Advance(must(strconv.Atoi(args[0])), p, time.Time{})
		t.FollowInputs(s.inputs)
		t.CatchUp(s.timerDue())
	case "fire":
		if !s.timerDue() {
			return "none is due"
		}
		t.Fire(s.timers[0])
		s.timers = s.timers[1:]
		during := show(t.Promise(t.Progress()))
		t.CatchUp(s.timerDue())
		return during
	case "run-out":
		t.RunOut(t.Progress())
	case "watermark":
		return showTime(t.Watermark())
	case "tell":
		t.Told(t.Promise(t.Progress()))
		return show(t.Promise(t.Progress()))
	case "own-stamp":
		return strings.Replace(showTime(t.OwnStamp()), "none", "unstamped", 1)
	case "stale":
		return fmt.Sprint(s.inputs.Stale(must(strconv.Atoi(args[0])), t.EarliestOnTime()).Contains(parseTime(args[1])))
	default:
		panic("unknown command " + verb)
	}
	return ""
}

func (s *taskStory) timerDue() bool { return len(s.timers) > 0 && s.tracker.Due(s.timers[0]) }
