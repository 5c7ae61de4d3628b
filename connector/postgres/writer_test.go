package postgres

import (
	"testing"
	"time"
)

func TestPatienceGrowsForSlowBatchesAndShrinksAfterAnOutage(t *testing.T) {
	p := patience{time.Minute, time.Minute}
	for range 8 {
		p.ranOut()
	}
	for _, step := range []struct{ took, want time.Duration }{{3 * time.Hour, 256 * time.Minute}, {5 * time.Minute, 20 * time.Minute}, {time.Second, time.Minute}} {
		p.sufficed(step.took)
		if p.limit != step.want {
			t.Errorf("after a try of %v the limit is %v, and should be %v", step.took, p.limit, step.want)
		}
	}
}
