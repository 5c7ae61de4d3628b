package jobmanager

import (
	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// logChange logs what a write changed. It never logs the record itself, which contains the job's
// arguments.
func logChange(log *zap.Logger, before, after *weirpb.JobRecord) {
	if after == nil {
		log.Info("job deleted", zap.String("job", before.Name))
		return
	}
	job := zap.String("job", after.Name)
	if before.GetRun() != after.Run {
		log.Info("job added", job, zap.String("run", after.Run))
		return
	}
	if after.FailuresTotal > before.FailuresTotal {
		last := after.Failures[len(after.Failures)-1]
		log.Warn("attempt failed", job, zap.String("taskmanager", last.Taskmanager), zap.String("cause", last.Failure.Message))
	}
	if after.Attempt > before.Attempt {
		log.Info("deploying", job, zap.Uint32("attempt", after.Attempt), zap.Int("parallelism", len(after.Placement)))
	}
	if after.CheckpointsCompleted > before.CheckpointsCompleted {
		log.Debug("checkpoint recorded", job, zap.String("manifest", after.Retained[len(after.Retained)-1].Manifest.GetName()))
	}
	if outcome := lifecycle.OutcomeOf(after, before.Operation.GetId()); outcome.GetError() != "" {
		log.Warn("operation failed", job, zap.String("cause", outcome.Error))
	}
	if after.State != before.State && !lifecycle.Active(after) {
		log.Info("job ended", job, zap.Stringer("state", after.State))
	}
}
