package flow

import weirpb "github.com/weirstream/weir/api/proto"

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
