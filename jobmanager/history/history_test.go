package history

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// midnight is the start of a step in both series.
var midnight = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func at(second int) time.Time { return midnight.Add(time.Duration(second) * time.Second) }

func parse[M proto.Message](t *testing.T, m M, format string, args ...any) M {
	t.Helper()
	if err := prototext.Unmarshal(fmt.Appendf(nil, format, args...), m); err != nil {
		t.Fatal(err)
	}
	return m
}

// report is the status of a job whose attempt began a minute before midnight, and whose watermark is 7 s behind.
type report struct{ second, attempt, read, late, lag int }

func (r report) status(t *testing.T) *weirpb.JobStatus {
	return parse(t, &weirpb.JobStatus{}, `name: "j" state: RUNNING attempt: %d now {seconds: %d}
		plan {operators {id: "in" kind: "Read" task: 0} operators {id: "sum" task: 1} edges {from: "in" to: "sum" routing: KEYED}}
		retained {duration {seconds: 2} state_bytes: 4096}
		workers {
			earlier {uptime {seconds: %d} tasks {source: true records_in: %d}}
			stats {uptime {seconds: %d}
				tasks {source: true records_in: %d counters {operator: "in" name: "lag" gauge: true value: %d}}
				tasks {task: 1 records_in: 999 watermark_micros: %d counters {operator: "sum" name: "late" value: %d}}}}`,
		r.attempt, at(r.second).Unix(), 58+r.second, max(r.read-20, 0), 60+r.second, r.read, r.lag, at(r.second-7).UnixMicro(), r.late)
}

func recorderOf(names ...string) *Recorder {
	r := New(midnight, nil)
	for _, name := range names {
		r.Changed(midnight, nil, &weirpb.JobRecord{Name: name, Run: "1"})
	}
	return r
}

func wantEnd(t *testing.T, what string, series []float32, want string) {
	t.Helper()
	if got := fmt.Sprint(series[len(series)-len(strings.Fields(want)):]); got != "["+want+"]" {
		t.Errorf("%s ends with %s, want [%s]", what, got, want)
	}
}

func TestRatesAreMeansAndLevelsAreMaxima(t *testing.T) {
	r := recorderOf("j")
	for _, sample := range []report{
		{second: 0, attempt: 1, read: 1000, lag: 5}, // The first rate is from the worker's two reports: 20 records in 2 s.
		{second: 5, attempt: 1, read: 1150, late: 10, lag: 900},
		{second: 10, attempt: 1, read: 1650, late: 10, lag: 3},
		{second: 30, attempt: 2, read: 20, lag: 8},
	} {
		r.Sample(sample.status(t))
	}
	hour := r.Of(&weirpb.HistoryRequest{Name: "j"}, at(45))
	wantEnd(t, "the rate", hour.Rate, "NaN 20 100 NaN 10 NaN")
	wantEnd(t, "the late records", hour.Late, "NaN 1 0 NaN 0 NaN")
	wantEnd(t, "the lag", hour.Lag, "NaN 900 3 NaN 8 NaN")
	wantEnd(t, "the delay", hour.WatermarkDelaySeconds, "NaN 7 7 NaN 7 NaN")
	wantEnd(t, "the checkpoints' time", hour.CheckpointSeconds, "2 NaN")
	wantEnd(t, "the checkpoints' size", hour.CheckpointBytes, "4096 NaN")
	if end := hour.Start.AsTime().Add(time.Duration(len(hour.Rate)) * hour.Step.AsDuration()); len(hour.Rate) != 360 || !end.Equal(at(50)) {
		t.Errorf("the hour has %d steps, and ends at %v", len(hour.Rate), end)
	}
	day := r.Of(&weirpb.HistoryRequest{Name: "j", Day: true}, at(45))
	wantEnd(t, "the day's rate", day.Rate, "NaN 37.5")
	wantEnd(t, "the day's lag", day.Lag, "NaN 900")
}

func TestOldFiguresNeverComeRoundAgain(t *testing.T) {
	r := recorderOf("j")
	lags := func(second int, day bool) string {
		all := r.Of(&weirpb.HistoryRequest{Name: "j", Day: day}, at(second)).Lag
		return fmt.Sprint(slices.DeleteFunc(all, func(lag float32) bool { return !known(lag) }))
	}
	r.Sample(report{second: 0, lag: 1}.status(t))
	r.Sample(report{second: 20, lag: 2}.status(t))
	r.Sample(report{second: 3610, lag: 3}.status(t))
	r.Sample(report{second: 3000, lag: 4}.status(t)) // The clock has gone back.
	for _, c := range []struct{ got, want string }{
		{lags(3610, false), "[2 4]"}, {lags(3620, false), "[4]"}, {lags(9000, false), "[]"},
		{lags(9000, true), "[2 4]"}, {lags(86400, true), "[4]"}, {lags(200000, true), "[]"},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

func TestAStuckCheckpointShowsWhileItWaits(t *testing.T) {
	r, job := recorderOf("j"), report{second: 100}.status(t)
	job.InFlight = &weirpb.CheckpointStatus{Triggered: timestamppb.New(at(10))}
	r.Sample(job)
	wantEnd(t, "the checkpoints' time", r.Of(&weirpb.HistoryRequest{Name: "j"}, at(100)).CheckpointSeconds, "90")
}

func eventsOf(r *Recorder, second int) (text string) {
	for _, e := range r.Of(&weirpb.HistoryRequest{Name: "j", Day: true}, at(second)).Events {
		text += fmt.Sprintf("%v %s+%d\n", e.Kind, e.Text, e.Repeats)
	}
	return text
}

func TestEventsTellAJobsLife(t *testing.T) {
	const p2, p3 = `spec {parallelism: 2} `, `spec {parallelism: 3 program {binary {sha256: "0123456789"}}} `
	failed := func(n int) string {
		return fmt.Sprintf(`failures_total: %d failures {attempt: %[1]d time {seconds: %d} failure {message: "no\nmore"}} `, n, at(n).Unix())
	}
	r := New(midnight, nil)
	var before *weirpb.JobRecord
	for _, text := range []string{
		p2 + `state: PENDING`, p2 + `state: RUNNING`, p3 + `state: RUNNING`,
		p3 + `state: RUNNING operation {id: "a" trial {}}`,
		p3 + `state: RUNNING outcomes {id: "a" error: "it panicked"}`,
		p3 + `state: RUNNING ` + failed(1), p3 + `state: RUNNING ` + failed(2), p3 + `state: FAILED ` + failed(3),
		p3 + `state: PENDING operation {id: "b" trial {back_to {barrier {checkpoint: 7}}}}`,
		p3 + `state: RUNNING outcomes {id: "b"} operation {id: "c" edit {}}`,
		p3 + `state: RUNNING outcomes {id: "c"}`, p3 + `state: STOPPED`, p3 + `state: PENDING`,
	} {
		after := parse(t, &weirpb.JobRecord{}, `name: "j" run: "1" %s`, text)
		r.Changed(midnight, before, after)
		before = after
	}
	const want = `STATE Submitted+0
RESCALE Rescale from 2 to 3+0
UPGRADE Upgraded to the binary 303132333435+0
UPGRADE The change was undone: it panicked+0
RESTART Attempt 1 failed: no+2
STATE Failed+0
UPGRADE Rolled back to checkpoint 7+0
UPGRADE Its state was edited+0
STATE Stopped+0
STATE Resumed+0
`
	if got := eventsOf(r, 10); got != want {
		t.Errorf("got:\n%s", got)
	}
	r.Changed(midnight, before, nil)
	r.Sample(report{}.status(t))
	if len(r.jobs) > 0 {
		t.Error("a deleted job is remembered")
	}
}

func TestANewLeaderMarksWhatTheRecordHolds(t *testing.T) {
	r := New(at(500), []*weirpb.JobRecord{parse(t, &weirpb.JobRecord{}, `name: "j"
		failures {attempt: 2 time {seconds: %d} failure {message: "no"}} former_versions {point {change: "upgrade" expires {seconds: %d}}}`,
		at(200).Unix(), at(100+86400).Unix())})
	if got := eventsOf(r, 500); got != "UPGRADE Upgraded+0\nRESTART Attempt 2 failed: no+0\n" {
		t.Errorf("got:\n%s", got)
	}
}

func TestFiveHundredJobsInRestartLoopsStaySmall(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	long := strings.Repeat("x", 1000)
	status, empty, r := report{}.status(t), heap(), recorderOf()
	for n := range 500 {
		status.Name = fmt.Sprint("job-", n)
		before := &weirpb.JobRecord{Name: status.Name, Run: "1"}
		r.Changed(midnight, nil, before)
		r.Sample(status)
		for i := range maxEvents + 10 {
			incident := &weirpb.Incident{Time: timestamppb.New(at(100 * i)), Failure: &weirpb.Failure{Message: long}}
			r.Changed(midnight, before, &weirpb.JobRecord{Name: status.Name, Run: "1", FailuresTotal: 1, Failures: []*weirpb.Incident{incident}})
		}
	}
	each := (heap() - empty) / 500
	t.Logf("%d bytes for each job", each)
	if each > 48<<10 {
		t.Errorf("a job takes %d bytes", each)
	}
	if first := r.jobs["job-0"].events[0]; first.Text != "Submitted" {
		t.Errorf("the restarts have pushed the other events out: the first is %v", first)
	}
}
