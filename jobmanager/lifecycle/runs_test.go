package lifecycle

import (
	"fmt"
	"slices"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestOnlyAHostThatStartsAWorkerHearsOfANewRunAtOnce(t *testing.T) {
	now := time.Now()
	c := New(Config{Term: 1, Now: func() time.Time { return now }}, nil)
	for i := range 3 {
		c.Join(&weirpb.Register{Id: fmt.Sprint(i), Slots: 1, Platform: "linux/amd64"})
	}
	var informed []Session
	started := false
	settle := func() {
		for effects := c.Effects(); len(effects) > 0; effects = c.Effects() {
			for _, effect := range effects {
				switch e := effect.(type) {
				case Write:
					c.Written(e.Expect.Next())
				case Chore:
					c.Done(e.ID, nil, nil)
				case Send:
					if slices.Contains(e.Order.GetRuns().GetResumable(), "run") {
						informed = append(informed, e.Session)
					}
					if e.Order.GetStart() != nil {
						started = slices.Contains(informed, e.Session)
					}
				}
			}
		}
	}
	spec := &weirpb.JobSpec{Parallelism: 1, Program: &weirpb.Program{Platform: "linux/amd64"}}
	if err := c.Submit(&weirpb.JobRecord{Name: "job", Run: "run", Request: "id", State: weirpb.JobState_PENDING, Spec: spec}); err != nil {
		t.Fatal(err)
	}
	settle()
	if !started || len(informed) != 1 {
		t.Fatalf("%d hosts know of the run, and its own knew before the start: %v", len(informed), started)
	}
	for range 2 {
		now = now.Add(weirpb.HeartbeatInterval)
		c.Tick()
		settle()
		if len(informed) != 3 {
			t.Errorf("after a heartbeat, the list has been sent %d times to 3 hosts", len(informed))
		}
	}
}
