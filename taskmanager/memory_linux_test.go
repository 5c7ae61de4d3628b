package taskmanager

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// holding starts a process that has about so many MiB in memory.
func holding(t *testing.T, mebibytes, share int64) (_ *tenant, killedFor *error) {
	// dd fills its buffer, and then waits for a reader that never comes.
	cmd := exec.CommandContext(t.Context(), "dd", "if=/dev/zero", fmt.Sprint("bs=", mebibytes<<20), "count=1")
	must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	pid := cmd.Process.Pid
	eventually(t, "dd to fill its buffer", func() bool { return privateMemory(pid) >= (mebibytes-1)<<20 })
	killedFor = new(error)
	return &tenant{pid: pid, share: share << 20, follows: func() bool { return false }, kill: func(reason error) { *killedFor = reason }}, killedFor
}

func oomScore(t *tenant) string {
	return strings.TrimSpace(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", t.pid)))))
}

func TestTheWorkerFurthestPastItsShareIsTheOneToDie(t *testing.T) {
	large, largeKilled := holding(t, 60, 64)
	greedy, greedyKilled := holding(t, 40, 16)
	guard := newMemoryGuard(1<<40, 1<<40)
	guard.add(large)
	guard.add(greedy)

	guard.check()
	if guard.excessOf(greedy) != nil || oomScore(greedy) != "1000" || oomScore(large) == "1000" || oomScore(large) == "0" {
		t.Errorf("with room to spare, the warning is %v, and the scores are %s and %s", guard.excessOf(greedy), oomScore(greedy), oomScore(large))
	}
	guard.budget = 80 << 20
	guard.check()
	if guard.excessOf(greedy).GetShare() != 16<<20 || guard.excessOf(large) != nil || *greedyKilled != nil {
		t.Errorf("past the budget, the warnings are %v and %v, and the kill %v", guard.excessOf(greedy), guard.excessOf(large), *greedyKilled)
	}
	guard.limit = privateMemory(os.Getpid()) + 80<<20
	guard.check()
	guard.check()
	if *greedyKilled == nil || *largeKilled != nil {
		t.Errorf("past the limit, the greedy worker was killed for %v, and the large one for %v", *greedyKilled, *largeKilled)
	}
}

func TestAFollowerDiesBeforeAnyWorkerThatRuns(t *testing.T) {
	greedy, greedyKilled := holding(t, 40, 16)
	follower, followerKilled := holding(t, 30, 64)
	follower.follows = func() bool { return true }
	guard := newMemoryGuard(1<<40, 1<<40)
	guard.add(greedy)
	guard.add(follower)

	guard.check()
	if *followerKilled != nil || oomScore(follower) != "1000" {
		t.Errorf("with room to spare, the follower has the score %s, and was killed for %v", oomScore(follower), *followerKilled)
	}
	guard.limit = privateMemory(os.Getpid()) + 55<<20
	guard.check()
	if !errors.Is(*followerKilled, errCrowdedOut) || *greedyKilled != nil {
		t.Errorf("past the limit, the follower was killed for %v, and the other worker for %v", *followerKilled, *greedyKilled)
	}
}
