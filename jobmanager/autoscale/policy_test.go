package autoscale

import (
	"flag"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/transcript"
)

var seeds = flag.Uint64("seeds", 60, "how many noisy loads each test tries")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/*.txt", func() transcript.Player { return &story{} })
}

// A story plays a model without noise.
type story struct{ *model }

func (s *story) Play(verb string, args []string) string {
	number := func(i int) float64 { return must(strconv.ParseFloat(args[i], 64)) }
	switch verb {
	case "range":
		s.model = newModel(int(number(0)), int(number(1)), 0)
	case "rate":
		s.rate = number(0)
	case "slots":
		s.slots = int(number(0))
	case "splits":
		s.splits = int(number(0))
	case "slow-source":
		s.readCost, s.handleCost, s.inReader = s.handleCost, s.readCost, len(args) > 0
	case "hot-key":
		s.hotShare = number(0)
	case "shared-service":
		s.serviceRate = number(0)
	case "network":
		s.networkRate = number(0)
	case "calls":
		s.inCalls = true
	case "no-lag":
		s.hidesLag = true
	case "full-stage":
		s.stageFull = true
	case "refuse":
		s.refuses = true
	case "interrupt":
		s.policy.Interrupt()
	case "run":
		return strings.Trim(fmt.Sprint(s.run(must(time.ParseDuration(args[0])))), "[]")
	case "reason":
		reason, _, _ := strings.Cut(s.policy.Reason(), ";")
		return reason
	case "whole-reason":
		return s.policy.Reason()
	default:
		panic("unknown command " + verb)
	}
	return ""
}

// noisyModel returns a job that is comfortable at the parallelism that it starts with.
func noisyModel(seed uint64) *model {
	m := newModel(1, 64, seed)
	m.parallelism, m.noise = 1+m.rng.IntN(3), 0.05+0.2*m.rng.Float64()
	m.rate = (0.55 + 0.2*m.rng.Float64()) * float64(m.parallelism) / m.handleCost
	return m
}

// fits reports whether the job keeps up, with no more than about twice the subtasks that it cannot do without.
func (m *model) fits() bool {
	least := m.rate * m.handleCost
	return float64(m.parallelism) > least && float64(m.parallelism) <= math.Ceil(2.3*least) && m.lag < 5*m.rate
}

func TestAnEightfoldStepTakesAtMostThreeStepsEachWay(t *testing.T) {
	for _, hidesLag := range []bool{false, true} {
		counts := map[string]int{}
		for seed := range *seeds {
			m := noisyModel(seed)
			m.hidesLag = hidesLag
			m.run(time.Duration(30+m.rng.IntN(30)) * time.Second)
			for _, factor := range []float64{8, 1.0 / 8} {
				m.rate *= factor
				steps := m.run(6 * time.Minute)
				if len(steps) > 3 || !m.fits() {
					t.Errorf("seed %d, lag hidden %v: at %.0f records a second, it went through %v, and the lag is %.0f", seed, hidesLag, m.rate, steps, m.lag)
				}
				counts[fmt.Sprintf("×%v in %d", factor, len(steps))]++
			}
		}
		t.Logf("lag hidden %v: %v", hidesLag, counts)
	}
}

func TestASteadyLoadDoesNotFlap(t *testing.T) {
	for seed := range *seeds {
		m := noisyModel(seed)
		m.rate, m.hidesLag = 200+m.rng.Float64()*4000, seed%2 == 0
		m.run(10 * time.Minute)
		if steps := m.run(20 * time.Minute); len(steps) > 1 {
			t.Errorf("seed %d: at %.0f records a second, it went through %v", seed, m.rate, steps)
		}
	}
}

func TestALoadThatComesAndGoesEndsUpWithWhatItsPeaksNeed(t *testing.T) {
	for seed := range *seeds / 10 {
		m := noisyModel(seed)
		low, lull := m.rate, time.Duration(60+m.rng.IntN(400))*time.Second
		var steps []int
		for range 20 {
			m.rate = 4 * low
			steps = append(steps, m.run(2*time.Minute)...)
			m.rate = low
			steps = append(steps, m.run(lull)...)
		}
		// To follow the load would take 40 steps.
		if len(steps) > 10 {
			t.Errorf("seed %d: with lulls of %v, it went through %v", seed, lull, steps)
		}
	}
}

func TestANoisyHotKeyBringsNoGrowth(t *testing.T) {
	for seed := range *seeds {
		m := noisyModel(seed)
		m.parallelism, m.rate, m.hotShare, m.hidesLag = 2, 4000, 0.5+0.5*m.rng.Float64(), seed%2 == 0
		if steps := m.run(5 * time.Minute); len(steps) > 0 {
			t.Errorf("seed %d: with %.2f of the records on one key, it went through %v", seed, m.hotShare, steps)
		}
	}
}
