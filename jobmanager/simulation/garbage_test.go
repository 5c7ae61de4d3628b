package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/checkpoint"
)

func TestARestartLoopDoesNotFillStorage(t *testing.T) {
	for name, before := range map[string]time.Duration{"before the first checkpoint": 0, "after it": 3 * time.Second} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(nil, nil, make(map[string]int))
			do := func(line string, wait time.Duration) {
				words := strings.Fields(line)
				w.perform(words[0], words[1:])
				w.run(wait)
			}
			w.elect()
			do("taskmanager x 1", time.Second)
			do("submit job 1 1000 1s", before)
			do("hold manifests", 2*time.Second)
			for range 4 {
				do("fail-worker x RETRYABLE the database is away", 8*time.Second)
			}
			r := w.records["job"]
			if r.Attempt != 5 || (len(r.Retained) == 0) != (before == 0) {
				t.Fatalf("attempt %d has %d checkpoints", r.Attempt, len(r.Retained))
			}
			w.checkRestorable(r)
			needed, inFlight := must(w.needs(r.Run, kept(r))), 0
			for _, name := range w.names(r.Run) {
				if id, _ := checkpoint.IDOf(name); id == r.FirstCheckpoint {
					inFlight++
				} else if !needed[name] {
					t.Errorf("%s is left behind", name)
				}
			}
			if inFlight == 0 {
				t.Error("the running attempt's uploads are gone")
			}
		})
	}
}
