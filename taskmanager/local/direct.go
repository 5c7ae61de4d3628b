package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/leftovers"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/internal/shell"
	"github.com/weirstream/weir/internal/wallclock"
	"github.com/weirstream/weir/taskmanager/task"
)

const (
	maxParallelism = 256
	directInterval = time.Second
	directMemory   = 1 << 30
)

// ErrInterrupted says that a signal stopped the job before its end.
var ErrInterrupted = errors.New("stopped before the end of the input; what was read so far is committed")

// Direct runs a job to its end, as its binary does when it is started by hand.
// WEIR_PARALLELISM, WEIR_BACKEND, WEIR_SECRETS and WEIR_SKIP adjust it. The first Ctrl-C
// stops it at a checkpoint, and the second at once. No state outlives the process.
func Direct(graph *task.Graph, log *zap.Logger) error {
	parallelism, err := strconv.Atoi(cmp.Or(os.Getenv("WEIR_PARALLELISM"), "1"))
	if err != nil || parallelism < 1 || parallelism > maxParallelism {
		return fmt.Errorf("WEIR_PARALLELISM must be a number from 1 to %d", maxParallelism)
	}
	backend := weirpb.Backend(weirpb.Backend_value[strings.ToUpper(cmp.Or(os.Getenv("WEIR_BACKEND"), "heap"))])
	if backend == weirpb.Backend_BACKEND_UNSPECIFIED {
		return errors.New("WEIR_BACKEND must be heap or pebble")
	}
	dir, err := os.MkdirTemp("", "weir-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	run := NewRun(Options{
		Dir: dir, Storage: storage.Dir(filepath.Join(dir, "storage")), SecretsDir: os.Getenv("WEIR_SECRETS"),
		Memory: directMemory, Interval: directInterval, Now: wallclock.New(wallclock.Always).Now, Log: log,
		Skip: strings.FieldsFunc(os.Getenv("WEIR_SKIP"), func(r rune) bool { return r == '\n' }),
	})
	defer func() {
		if last := run.Last(); last != nil {
			if err := leftovers.Discard(run.Storage, last); err != nil {
				log.Warn("could not remove the sinks' hidden files", zap.Error(err))
			}
		}
	}()

	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()
	err = retry.Do(ctx, nil, retry.Call{Action: "run the job"}, func(ctx context.Context) error {
		for {
			attempt := run.Start(graph, parallelism, backend)
			err := attempt.watch(ctx, log)
			if ctx.Err() != nil {
				restoreSignals()
				log.Info("stopping at a checkpoint; interrupt again to quit at once")
				return retry.Permanent(cmp.Or(attempt.Checkpoint(weirpb.Barrier_STOP), attempt.Wait(), ErrInterrupted))
			}
			failure, _ := errors.AsType[FailureError](err)
			if failure.GetKind() != weirpb.Failure_RETRYABLE && !run.Restarts(err, graph.Plan.Proto.RestartPolicy) {
				return retry.Permanent(err)
			}
			log.Warn("restarting from the last checkpoint", zap.Error(err))
			if !run.replays {
				return err // Only a replay starts with no pause.
			}
		}
	})
	if failure, ok := errors.AsType[FailureError](err); ok && failure.Skip != "" {
		return fmt.Errorf("%w\nTo run it again without that record, set WEIR_SKIP=%s", err, shell.Quote(strings.Join(append(run.Skip, failure.Skip), "\n")))
	}
	return err
}

// watch waits for the attempt's end or the context's, and meanwhile logs what the job is retrying.
func (a *Attempt) watch(ctx context.Context, log *zap.Logger) error {
	for ticks := time.Tick(2 * time.Second); ; {
		select {
		case <-a.Done():
			return a.Wait()
		case <-ctx.Done():
			return nil
		case <-ticks:
			for _, trouble := range a.Stats().GetTroubles() {
				log.Warn("retrying", zap.String("what", trouble))
			}
		}
	}
}
