package why

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	weirpb "github.com/weirstream/weir/api/proto"
)

// running is a job at second 1000 whose source "in" feeds "work", beside a source "other" that meets neither.
const running = `name: "j" state: RUNNING now {seconds: 1000} plan {
	operators {id: "in" task: 0} operators {id: "work" task: 1} operators {id: "other" task: 2}
	edges {from: "in" to: "work" routing: KEYED}
}`

// report is what one subtask said at seconds 100 and 110 of its worker's life.
func report(task, subtask int, earlier, latest string) string {
	return fmt.Sprintf(`workers {taskmanager: "tm"
		earlier {uptime {seconds: 100} tasks {task: %d subtask: %d %s}}
		stats {uptime {seconds: 110} tasks {task: %[1]d subtask: %[2]d source: %[5]t %[4]s}}}`, task, subtask, earlier, latest, task != 1)
}

func failedAt(seconds ...int) (text string) {
	for i, at := range seconds {
		text += fmt.Sprintf(`failures {attempt: %d time {seconds: %d} failure {message: "error %[1]d"}}`, i+1, at)
	}
	return text
}

func split(name string, at, latest int) string {
	return fmt.Sprintf(`slowest_split: %q slowest_split_micros: %d000000 latest_micros: %d000000 `, name, at, latest)
}

const (
	idle    = `records_in: 50 idle {seconds: 10} `
	busy    = `records_in: 50 `
	blocked = `records_in: 50 backpressured {seconds: 9} `
)

func TestExplain(t *testing.T) {
	for _, c := range []struct {
		name, status string
		want         []Cause
		words        string
	}{
		{"no reports yet", ``, nil, "only just started"},
		{"busy long ago", report(0, 0, ``, idle) + report(1, 0, `idle {seconds: 1}`, `idle {seconds: 11}`), nil, "reads 5.0 records a second"},
		{"no input", report(0, 0, `records_in: 50`, idle), nil, "waits for input"},
		{"a hot key that is no burden", report(1, 0, ``, idle+`hot_key: "k" hot_key_share: 1`), nil, "Nothing"},
		{"backpressure is not its victim's fault", report(0, 0, ``, blocked) + report(1, 0, ``, busy), []Cause{Slow}, `slowest step is "work"`},
		{"backpressure with no cause after it", report(0, 0, ``, blocked) + report(1, 0, ``, idle), []Cause{Slow}, "waits to send"},
		{"a large key among busy subtasks", report(1, 0, ``, busy+`hot_key_share: 0.3`) + report(1, 1, ``, busy), []Cause{Slow}, "slowest step"},
		{"a large key beside an idle subtask", report(1, 0, ``, idle) + report(1, 1, ``, busy+`hot_key: "k" hot_key_share: 0.3`), []Cause{HotKey}, "30% of the records in subtask 1"},

		{"all splits are quiet", report(0, 0, split("a", 10, 12), idle+split("a", 10, 12)), nil, "Nothing"},
		{"all splits advance", report(0, 0, split("a", 10, 12), idle+split("a", 20, 22)), nil, "Nothing"},
		{"another subtask's splits advance", report(0, 0, split("a", 10, 10), idle+split("a", 10, 10)) + report(0, 1, split("b", 10, 10), idle+split("b", 20, 20)), []Cause{Watermark}, `split "a"`},
		{"a split advances far behind", report(0, 0, split("a", 10, 9000), idle+split("a", 20, 9000)), []Cause{Watermark}, `split "a"`},
		{"a split is behind for backpressure", report(0, 0, split("a", 10, 9000), blocked+split("a", 10, 9000)) + report(1, 0, ``, busy), []Cause{Slow}, "slowest step"},
		{"a split has had no record", report(0, 0, ``, idle+`slowest_split: "a" latest_micros: 5`), []Cause{Watermark}, "no record yet"},
		{"sources that never meet", report(0, 0, split("a", 10, 10), idle+split("a", 10, 10)) + report(2, 0, split("b", 10, 10), idle+split("b", 9000, 9000)), nil, "Nothing"},

		{"a young checkpoint", `in_flight {triggered {seconds: 999} missing {task: 1}}` + report(1, 0, ``, idle), nil, "Nothing"},
		{"the barrier is stuck upstream", `in_flight {triggered {seconds: 990} missing {task: 0} missing {task: 1}}` + report(1, 0, ``, idle) + report(0, 0, ``, idle), []Cause{Barrier}, `10s for subtask 0 of "in"`},
		{"a handler hangs", `in_flight {triggered {seconds: 990} missing {task: 1}}` + report(1, 0, busy, busy), []Cause{Barrier}, "busy in the job's code"},
		{"a commit fails", `trouble_details {kind: COMMIT taskmanager: "tm 1" operator: "out" action: "commit" error: "no"}`, []Cause{Commit}, "A commit keeps failing"},
		{"another call only sounds like a commit", `trouble_details {kind: OPERATOR taskmanager: "tm" operator: "out" action: "commit checkpoint 1" error: "no"}`, []Cause{Retrying}, "again"},
		{"the checkpoint is not recorded", `in_flight {triggered {seconds: 990}} troubles: "write to etcd: no"`, []Cause{Retrying, Barrier}, "the JobManager"},
		{"a commit hangs", `uncommitted_since {seconds: 940} workers {taskmanager: "a" committed: 5} workers {taskmanager: "b" committed: 4}`, []Cause{Commit}, "1m0s for a commit on b"},
		{"a full stage", `workers {taskmanager: "a" stage_full: true}`, []Cause{Commit}, "paused"},
		{"too few slots", `waiting_for: "room" shortage: NO_SLOTS`, []Cause{Slots}, "waits for room"},
		{"no TaskManager", `waiting_for: "a machine" shortage: NO_TASKMANAGER`, []Cause{Slots}, "waits for a machine"},
		{"shared slots", `degraded: true`, []Cause{Slots}, "shares slots"},

		{"a failure that is over", failedAt(990), nil, "Nothing"},
		{"a loop that is over", failedAt(100, 110, 120), nil, "Nothing"},
		{"a loop with checkpoints in it", failedAt(100, 950, 970, 990), []Cause{RestartLoop}, "3 times in quick succession. The first error, in attempt 2"},
		{"a loop that an upgrade has ended", failedAt(970, 980, 990) + `forgiven_attempt: 3`, nil, "Nothing"},
		{"a loop of the new version", failedAt(950, 960, 970, 980, 990) + `forgiven_attempt: 2`, []Cause{RestartLoop}, "3 times in quick succession. The first error, in attempt 3"},
		{"a loop longer than is kept", failedAt(100, 990) + `failures_since_checkpoint: 40`, []Cause{RestartLoop}, "40 times since its last checkpoint. The first error, in attempt 1"},
	} {
		t.Run(c.name, func(t *testing.T) { check(t, running+c.status, c.words, c.want...) })
	}
}

func TestJobsThatHaveEnded(t *testing.T) {
	const ended = `name: "j" now {seconds: 1000} ended {seconds: 999} failures_since_checkpoint: 2 troubles: "old" `
	check(t, ended+failedAt(10, 997, 998)+`state: FAILED`, "error 2\nThe latest, in attempt 3: error 3", Failed)
	check(t, ended+failedAt(990, 997, 998)+`state: FAILED`, "2 times since its last checkpoint. The first error, in attempt 2", Failed)
	check(t, ended+failedAt(997, 998)+`state: CANCELED`, "j was canceled.")
	check(t, ended+`state: FINISHED`, "it has finished")
	check(t, ended+`state: STOPPED ran_to_end: true`, "it cannot be resumed")
}

func parse(t *testing.T, status string) *weirpb.JobStatus {
	t.Helper()
	job := &weirpb.JobStatus{}
	if err := prototext.Unmarshal([]byte(status), job); err != nil {
		t.Fatal(err)
	}
	return job
}

func check(t *testing.T, status, words string, want ...Cause) {
	t.Helper()
	answer := Explain(parse(t, status))
	var got []Cause
	text := answer.Summary
	for _, f := range answer.Findings {
		got, text = append(got, f.Cause), text+"\n"+f.Text+"\n"+f.Detail+"\n"+f.Advice
	}
	if !slices.Equal(got, want) || !strings.Contains(text, words) {
		t.Errorf("want %q and the words %q, got %q:\n%s", want, words, got, text)
	}
}
