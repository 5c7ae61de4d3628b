//go:build chaos

package scale

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
)

// A surge offers ids to the job of that name, and notes each parallelism that the job takes.
type surge struct {
	*testing.T
	cluster *cluster.Cluster
	dir     string
	offered float64
	job     *weirpb.JobStatus
}

func (s *surge) publish(suffix string) {
	draft := filepath.Join(s.dir, "draft")
	if err := os.WriteFile(draft, fmt.Append(nil, int64(s.offered), suffix), 0o644); err != nil {
		s.Fatal(err)
	}
	if err := os.Rename(draft, filepath.Join(s.dir, "offered")); err != nil {
		s.Fatal(err)
	}
}

// offer keeps up a rate until done is true, and returns the job's steps in that time.
func (s *surge) offer(rate float64, what string, done func() bool) (steps []uint32) {
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Minute)
	defer cancel()
	began := time.Now()
	for last := began; !done(); time.Sleep(50 * time.Millisecond) {
		if ctx.Err() != nil {
			s.Fatalf("waited in vain for %s, after the steps %v: %s", what, steps, s.job.AutoscaleReason)
		}
		now, before := time.Now(), s.job.Parallelism
		s.offered, last = s.offered+rate*now.Sub(last).Seconds(), now
		s.publish("")
		s.job = s.cluster.Status("surge")
		if s.job.Parallelism != before {
			steps = append(steps, s.job.Parallelism)
			s.Logf("after %v: %s", now.Sub(began).Round(time.Second), s.job.AutoscaleReason)
		}
	}
	return steps
}

// keepsUp reports whether the job's policy has judged its present parallelism, and the job is at most so many ids behind.
func (s *surge) keepsUp(ids int64) bool {
	for _, worker := range s.job.Workers {
		for _, task := range worker.Stats.GetTasks() {
			if slices.ContainsFunc(task.Counters, func(c *weirpb.Stats_Counter) bool { return c.Name == "lag" && c.Value > ids }) {
				return false
			}
		}
	}
	return strings.HasPrefix(s.job.AutoscaleReason, "the busiest subtask")
}

func TestAutoscaleFollowsAnEightfoldStep(t *testing.T) {
	// The low rate keeps a little more than one subtask busy.
	const keys, cost, low, high = 10_000, "10ms", 110, 8 * 110
	c := cluster.Start(t, cluster.Options{TaskManagers: 2, Slots: 12})
	s := &surge{T: t, cluster: c, dir: t.TempDir()}
	s.publish("")
	c.Must("submit", cluster.Binary(t, "e2e/jobs/surge"), "--parallelism", "2..24", "--", "--dir", s.dir, "--keys", strconv.Itoa(keys), "--cost", cost)
	s.job = c.Status("surge")
	s.offer(low, "the first ids", func() bool { return s.offered > 5*low })

	up := s.offer(high, "the job to catch up", func() bool { return s.job.Parallelism > 8 && s.keepsUp(high) })
	t.Log(c.Must("status", "surge"))
	if len(up) > 3 || s.job.Parallelism > 20 {
		t.Errorf("the job grew by the steps %v", up)
	}
	if down := s.offer(low, "the job to shrink", func() bool { return s.job.Parallelism <= 3 }); len(down) > 3 {
		t.Errorf("the job shrank by the steps %v", down)
	}
	s.publish(" end")
	if job := c.AwaitFinished("surge"); job.FailuresTotal > 0 {
		t.Errorf("the job had failures: %v", job.Failures)
	}

	var want []string
	for id := range int(s.offered) {
		want = append(want, fmt.Sprintf("[%d,%d]", id, id/keys))
	}
	got := cluster.Committed(t, filepath.Join(s.dir, "out"))
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("the %d lines of output are not the %d that the ids call for", len(got), len(want))
	}
	t.Logf("%d lines", len(got))
}
