package autoscale

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A model is a queue in front of a job with a source and a keyed task. It moves in steps of a second, on a clock of its own.
type model struct {
	// rate is the records that arrive in a second. readCost and handleCost are the seconds that each takes in the two tasks.
	rate, readCost, handleCost float64
	// splits limits the source's readers, unless it is zero. hotShare is the share of the records that have one key.
	splits   int
	hotShare float64
	// serviceRate is the most that a service which the handlers share takes in a second, and networkRate the same for the network. Zero is no limit.
	serviceRate, networkRate float64
	// inReader moves the cost of reading to the reader's goroutine, and inCalls that of handling to a MapAsync.
	inReader, inCalls bool
	hidesLag          bool
	stageFull         bool
	// refuses makes every rescale fail.
	refuses bool
	slots   int
	// noise is the relative spread of the arrivals and costs of each second, and of the keys among the subtasks.
	noise float64
	rng   *rand.Rand

	policy      *Policy
	now         time.Time
	parallelism int
	attempt     uint32
	uptime      float64
	lag         float64
	// keys holds the share of the records that each keyed subtask gets.
	keys              []float64
	sources, handlers []totals
	// steps holds each parallelism that the policy has asked for.
	steps []int
}

type totals struct{ records, idle, backpressured float64 }

// rescalePause is how many seconds a rescale stops the job for.
const rescalePause = 2

func newModel(least, most int, seed uint64) *model {
	return &model{
		readCost: 1e-5, handleCost: 1e-3, slots: math.MaxInt32, parallelism: least, rng: rand.New(rand.NewPCG(seed, 0)),
		policy: New(&weirpb.ParallelismRange{Min: uint32(least), Max: uint32(most)}, DefaultInterval),
		now:    time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
	}
}

func (m *model) jitter(spread float64) float64 { return max(1+spread*m.rng.NormFloat64(), 0.1) }

func (m *model) startAttempt() {
	m.attempt++
	m.uptime, m.keys = 0, make([]float64, m.parallelism)
	m.sources, m.handlers = make([]totals, m.parallelism), make([]totals, m.parallelism)
	var sum float64
	for i := range m.keys {
		m.keys[i] = m.jitter(m.noise / 5)
		sum += m.keys[i]
	}
	for i := range m.keys {
		m.keys[i] *= (1 - m.hotShare) / sum
	}
	m.keys[0] += m.hotShare
}

func (m *model) splitsOf(subtask int) int {
	return (m.splits + m.parallelism - 1 - subtask) / m.parallelism
}

func (m *model) readShare(subtask int) float64 {
	if m.splits == 0 {
		return 1 / float64(m.parallelism)
	}
	return float64(m.splitsOf(subtask)) / float64(m.splits)
}

// run lets time pass, and returns the steps that the policy took.
func (m *model) run(d time.Duration) []int {
	m.steps = nil
	if m.attempt == 0 {
		m.startAttempt()
	}
	for end := m.now.Add(d); m.now.Before(end); m.now = m.now.Add(time.Second) {
		m.work()
		if !m.policy.Due(m.now) {
			continue
		}
		if to := m.policy.Observe(m.status(), m.slots); to != m.parallelism {
			m.steps, m.lag = append(m.steps, to), m.lag+rescalePause*m.rate
			if !m.refuses {
				m.parallelism = to
			}
			m.startAttempt()
		}
	}
	return m.steps
}

// work is one second, in which the slowest subtask sets the pace of all.
func (m *model) work() {
	m.uptime++
	m.lag += m.rate * m.jitter(m.noise)
	handleCost := m.handleCost * m.jitter(m.noise/2)
	if m.serviceRate > 0 {
		handleCost = max(handleCost, float64(m.parallelism)/m.serviceRate)
	}
	readable := min(m.lag, 1/(m.readCost*m.readShare(0)))
	done := min(readable, cmp.Or(m.networkRate, readable))
	for _, share := range m.keys {
		done = min(done, 1/(handleCost*share))
	}
	m.lag -= done
	for i := range m.parallelism {
		source, read := &m.sources[i], done*m.readShare(i)
		source.records += read
		free := 1 - read*m.readCost
		if m.inReader {
			source.idle += read * m.readCost
		}
		if done < readable && read > 0 {
			source.backpressured += free
		} else {
			source.idle += free
		}
		handler, busy := &m.handlers[i], done*m.keys[i]*handleCost
		handler.records, handler.idle = handler.records+done*m.keys[i], handler.idle+1-busy
		if m.inCalls {
			handler.backpressured += busy
		}
	}
}

func seconds(s float64) *durationpb.Duration { return durationpb.New(time.Duration(s * 1e9)) }

func (t totals) stats(task, subtask int) *weirpb.Stats_Task {
	return &weirpb.Stats_Task{
		Task: uint32(task), Subtask: uint32(subtask), RecordsIn: uint64(t.records), Idle: seconds(t.idle), Backpressured: seconds(t.backpressured),
	}
}

func (m *model) status() *weirpb.JobStatus {
	stats := &weirpb.Stats{Uptime: seconds(m.uptime)}
	for i := range m.parallelism {
		source, handler := m.sources[i].stats(0, i), m.handlers[i].stats(1, i)
		if m.splits > 0 {
			source.Splits = new(uint32(m.splitsOf(i)))
		}
		if !m.hidesLag {
			source.Counters = []*weirpb.Stats_Counter{{Operator: "read", Name: "lag", Gauge: true, Value: int64(m.lag * m.readShare(i))}}
		}
		if i == 0 {
			handler.HotKey, handler.HotKeyShare = "7", min(m.hotShare/m.keys[0]*m.jitter(m.noise/2), 1)
		}
		stats.Tasks = append(stats.Tasks, source, handler)
	}
	plan := &weirpb.Plan{
		Operators: []*weirpb.Operator{{Id: "read"}, {Id: "count", Task: 1}},
		Edges:     []*weirpb.Edge{{From: "read", To: "count", Routing: weirpb.Edge_KEYED}},
	}
	if m.inCalls {
		plan.Operators[1].Kind = "MapAsync"
	}
	return &weirpb.JobStatus{
		Now: timestamppb.New(m.now), Attempt: m.attempt, Parallelism: uint32(m.parallelism), Plan: plan,
		Workers: []*weirpb.WorkerStatus{{Stats: stats, StageFull: m.stageFull}},
	}
}
