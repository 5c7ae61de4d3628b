package lifecycle

import (
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/plan"
)

// afterWait says what follows a wait of each kind that runs out.
var afterWait = map[waitKind]string{
	forCheckpoint: "it fails, and the job goes on",
	forCommits:    "it fails, and the job goes on",
	forOldVersion: "it switches from the last checkpoint",
	forEdit:       "it changes the last checkpoint",
	forTrial:      "the job goes back to how it was",
	forStop:       "the job restarts from the last checkpoint",
}

// operationWait describes what the operation is waiting for, or returns nil.
func (j *job) operationWait() *weirpb.OperationWait {
	op := j.record.Operation
	switch kind := j.waitKind(); {
	case j.awaitsTrialInterval():
		return &weirpb.OperationWait{What: "its first checkpoint to fall due"}
	case j.awaitsFollowers() && op.GetSavepoint() == nil:
		return &weirpb.OperationWait{What: "its followers to catch up"}
	case kind != noWait:
		left := j.patience()
		if j.wait.kind == kind {
			left -= j.wait.idle
		}
		return &weirpb.OperationWait{What: j.awaited(), Then: afterWait[kind], Left: durationpb.New(max(left, 0))}
	case op.GetSavepoint() != nil:
		return &weirpb.OperationWait{What: "the savepoint to be written"}
	case awaitsEdit(j.record):
		return &weirpb.OperationWait{What: "the changed state to be written"}
	case op.GetEdit() != nil:
		return &weirpb.OperationWait{What: "the earlier checkpoints to be deleted"}
	case op.GetUpgrade() != nil:
		return &weirpb.OperationWait{What: "the last checkpoint to be compared with the new version"}
	}
	return nil
}

// operationName is the operation under way, as a noun.
func (j *job) operationName() string {
	if j.record.Operation.GetTrial() != nil {
		return "trial"
	}
	if name := j.operation(); name != "" {
		return name
	}
	return "job"
}

// awaited says what has to happen next for the job to get to a checkpoint and its commits.
func (j *job) awaited() string {
	a := j.attempt
	switch {
	case a == nil && j.unplaced:
		return j.waitingFor.words
	case !a.in(phaseRestoring, phaseRunning):
		return "the job's workers to start"
	case a.in(phaseRestoring):
		return "the job's operators to restore their state and open"
	case j.awaitsNewWorkers():
		return "the new workers to start"
	}
	flight := a.coordinator.InFlight()
	switch {
	case j.wait.kind == forCommits:
	case len(flight.GetMissing()) > 0:
		// Each task is numbered after the tasks that feed it, so the first missing subtask is not waiting for
		// another task.
		first := flight.Missing[0]
		return fmt.Sprintf("checkpoint %d to get through %s in subtask %d", flight.Barrier.Checkpoint, operatorsOf(a.plan, first.Task), first.Subtask)
	case flight != nil:
		return fmt.Sprintf("checkpoint %d to be recorded", flight.Barrier.Checkpoint)
	case !a.coordinator.Due().IsZero():
		return "the next checkpoint"
	}
	return "the job's output to be committed"
}

// operatorsOf names the operators of a task. It leaves out those with a generated id, unless they head the task.
func operatorsOf(p *plan.Plan, task uint32) string {
	if int(task) >= len(p.Tasks) {
		return fmt.Sprint("task ", task)
	}
	var ids []string
	for _, operator := range p.Tasks[task].Operators {
		if ids == nil || !strings.Contains(operator.Id, "#") {
			ids = append(ids, strconv.Quote(operator.Id))
		}
	}
	return strings.Join(ids, ", ")
}
