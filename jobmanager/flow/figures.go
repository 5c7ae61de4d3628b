package flow

import (
	"math"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// LateCounter is the name under which an operator counts its late records.
const LateCounter = "late"

// LagGauge is the name under which a source publishes how many records it has yet to read.
const LagGauge = "lag"

// Lag returns the lag in one of the subtask's reports. known is false unless the subtask is of a source that publishes it.
func (s *Subtask) Lag(report *weirpb.Stats_Task) (records float64, known bool) {
	for _, c := range report.GetCounters() {
		if s.Of.IsSource() && c.Gauge && c.Name == LagGauge && c.Operator == s.Of.Head().Id {
			return float64(max(c.Value, 0)), true
		}
	}
	return 0, false
}

// TotalLag adds up the latest lags of some subtasks. known is false if none of them publishes one.
func TotalLag(subtasks []*Subtask) (records float64, known bool) {
	for _, s := range subtasks {
		if lag, ok := s.Lag(s.Stats_Task); ok {
			records, known = records+lag, true
		}
	}
	return records, known
}

// WatermarkDelay returns how many seconds the slowest watermark of some subtasks is behind now. known is false
// if none has a watermark that is a time.
func WatermarkDelay(subtasks []*Subtask, now time.Time) (seconds float64, known bool) {
	for _, s := range subtasks {
		if micros := s.WatermarkMicros; micros != nil && *micros != math.MinInt64 && *micros != math.MaxInt64 {
			seconds, known = max(seconds, (float64(now.UnixMicro())-float64(*micros))/1e6), true
		}
	}
	return seconds, known
}

// Count adds up the counters of one name in a subtask's report.
func Count(report *weirpb.Stats_Task, name string) (total int64) {
	for _, c := range report.GetCounters() {
		if c.Name == name && !c.Gauge {
			total += c.Value
		}
	}
	return total
}
