package why

import "testing"

func TestACallThatKeepsFailing(t *testing.T) {
	const calls = running + `
		trouble_details {kind: ASYNC_CALL taskmanager: "tm" operator: "rate" action: "call" error: "the record 7: busy" age {seconds: 90}}
		trouble_details {kind: ASYNC_CALL taskmanager: "tm" operator: "rate" action: "call" error: "the record 8: busy" age {seconds: 2}}`
	for _, words := range []string{"A call has been failing for 1m30s", `operator "rate": call: the record 7: busy`, "stream.GiveUpAfter"} {
		check(t, calls, words, Retrying)
	}
}

func TestAFailedJobOffersItsPositionAsOneWord(t *testing.T) {
	check(t, `name: "j" state: FAILED now {seconds: 1000} ended {seconds: 999} failures_since_checkpoint: 1
		failures {attempt: 1 time {seconds: 998} failure {message: "unlucky" skip: "Map#2@0a"}}`, "`weir resume j --skip 'Map#2@0a'`", Failed)
}
