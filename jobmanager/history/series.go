package history

import (
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A figure is one of the things that are charted.
type figure int

const (
	rate figure = iota
	late
	lag
	watermarkDelay
	checkpointTime
	checkpointSize
	figures
)

// averaged reports whether a step keeps the mean of its samples. For the other figures it keeps the greatest, so
// that a short spike still shows in the day's chart.
func (f figure) averaged() bool { return f == rate || f == late }

// A point has each figure, or NaN for one that is not known.
type point [figures]float32

func unknown() (p point) {
	for f := range p {
		p[f] = float32(math.NaN())
	}
	return p
}

func known(value float32) bool { return !math.IsNaN(float64(value)) }

// A series is a ring with one point for each step of its span. Steps are numbered from the Unix epoch.
type series struct {
	span, step time.Duration
	// ring is nil until the first sample, and newest is the number of the last step that it holds.
	ring   []point
	newest int64
	// samples counts, for each figure, the samples in that step.
	samples [figures]float32
}

func (s *series) length() int64 { return int64(s.span / s.step) }

func (s *series) stepOf(t time.Time) int64 { return t.UnixNano() / int64(s.step) }

// add merges a sample into its step. If the clock has gone back, the sample goes into the newest step.
func (s *series) add(now time.Time, sample point) {
	if s.ring == nil {
		s.ring = slices.Repeat([]point{unknown()}, int(s.length()))
	}
	if step := s.stepOf(now); step > s.newest {
		for passed := max(s.newest, step-s.length()) + 1; passed <= step; passed++ {
			s.ring[passed%s.length()] = unknown()
		}
		s.newest, s.samples = step, [figures]float32{}
	}
	p := &s.ring[s.newest%s.length()]
	for f := range figures {
		if !known(sample[f]) {
			continue
		}
		s.samples[f]++
		switch {
		case s.samples[f] == 1:
			p[f] = sample[f]
		case f.averaged():
			p[f] += (sample[f] - p[f]) / s.samples[f]
		default:
			p[f] = max(p[f], sample[f])
		}
	}
}

// fill puts the span that ends now into h.
func (s *series) fill(h *weirpb.History, now time.Time) {
	first := s.stepOf(now) - s.length() + 1
	h.Start, h.Step = timestamppb.New(time.Unix(0, first*int64(s.step))), durationpb.New(s.step)
	columns := [figures]*[]float32{
		rate: &h.Rate, late: &h.Late, lag: &h.Lag,
		watermarkDelay: &h.WatermarkDelaySeconds, checkpointTime: &h.CheckpointSeconds, checkpointSize: &h.CheckpointBytes,
	}
	for step := first; step < first+s.length(); step++ {
		p := unknown()
		if s.ring != nil && step <= s.newest && step > s.newest-s.length() {
			p = s.ring[step%s.length()]
		}
		for f, column := range columns {
			*column = append(*column, p[f])
		}
	}
}
