package taskmanager

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protodelim"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

const (
	// maxQueuedCommands is far more than the protocol ever leaves unanswered.
	maxQueuedCommands = 1024
	// maxEventSize keeps a report under gRPC's limit, so that no worker can break the control stream.
	maxEventSize = 4<<20 - 64<<10
)

var errWorkerEnded = errors.New("the worker has ended")

// process supervises one worker, from fetching its binary to removing its folder.
type process struct {
	daemon *TaskManager
	leader *leader
	start  *weirpb.Start
	report func(*weirpb.Report)
	log    *zap.Logger

	ctx context.Context
	// stop ends the worker. If its cause is a [misconduct], that is reported as the reason for the worker's end.
	stop     context.CancelCauseFunc
	commands chan *weirpb.Command
	stderr   crashReport
	// follows is set from the command to follow until the worker is deployed.
	follows atomic.Bool
	// credentials is the id of those that the worker's connections belong to.
	credentials atomic.Pointer[string]

	profiling sync.Mutex
	profiles  chan *weirpb.Profiled
}

// misconduct is a reason to end a worker that breaks the protocol, or takes too much memory.
type misconduct struct{ error }

func newProcess(ctx context.Context, daemon *TaskManager, l *leader, start *weirpb.Start, report func(*weirpb.Report)) *process {
	ctx, stop := context.WithCancelCause(ctx)
	log := daemon.config.Log.With(zap.String("job", start.Job), zap.Uint32("attempt", start.Attempt))
	if start.Run == "" {
		log = zap.NewNop()
	}
	p := &process{
		daemon: daemon, leader: l, start: start, report: report, log: log, ctx: ctx, stop: stop,
		commands: make(chan *weirpb.Command, maxQueuedCommands), profiles: make(chan *weirpb.Profiled, 1),
	}
	p.credentials.Store(new(daemon.config.Credentials.ID()))
	return p
}

// command queues a command, and never blocks.
func (p *process) command(c *weirpb.Command) {
	if c.GetFollow() != nil || c.GetDeploy() != nil {
		p.follows.Store(c.GetFollow() != nil)
	}
	select {
	case p.commands <- c:
	default:
		p.stop(misconduct{errors.New("it stopped reading its commands")})
	}
}

// run reports Exited exactly once, after everything else.
func (p *process) run() {
	// Linux kills a worker when the thread that started it ends, so that thread must be nobody else's.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer p.stop(nil)

	setup := p.setup()
	defer func() { _ = os.RemoveAll(setup.ScratchDir) }()
	reason, err := p.execute(setup)
	exited := &weirpb.Exited{Reason: validText(reason), Stderr: validText(p.stderr.String())}
	if err != nil {
		_, damaged := errors.AsType[*checkpoint.DamageError](err)
		exited.Reason = validText("could not start: " + err.Error())
		_, exited.NotExecutable = errors.AsType[notExecutable](err)
		exited.Retryable = !damaged && !exited.NotExecutable
	} else if errors.Is(context.Cause(p.ctx), errWorkerEnded) {
		// A bad disk can crash a worker: Pebble panics when it cannot write its manifest.
		if err := checkDisk(setup.ScratchDir); err != nil {
			exited.Reason, exited.Retryable = validText(reason+", and "+err.Error()), true
		}
	}
	exited.CrowdedOut = errors.Is(context.Cause(p.ctx), misconduct{errCrowdedOut})
	p.log.Info("worker ended", zap.String("reason", exited.Reason))
	p.report(&weirpb.Report{Report: &weirpb.Report_Exited{Exited: exited}})
}

func (p *process) setup() *weirpb.Init {
	c := &p.daemon.config
	share := c.Memory / int64(max(uint32(c.Slots), p.start.HostSubtasks)) * int64(max(p.start.Subtasks, 1))
	return &weirpb.Init{
		Args: p.start.Args, Credentials: c.Credentials.FirstReleasePEM(), Access: c.Credentials.WorkerAccess(), Jobmanager: p.leader.address,
		Host: c.Host, FirstPort: uint32(c.FirstPort), LastPort: uint32(c.LastPort), SecretsDir: c.SecretsDir,
		Memory: share, HostLimit: p.daemon.memory.limit,
	}
}

// execute returns how the worker ended, or the error that kept it from starting.
func (p *process) execute(setup *weirpb.Init) (reason string, err error) {
	binary, err := p.daemon.binaries.fetch(p.ctx, storage.Remote(p.leader.conn), p.start.Binary)
	if err != nil {
		return "", fmt.Errorf("fetch the job's binary: %w", err)
	}
	// The name ends in the run's, so that an erasure can wait for the folder to go.
	setup.ScratchDir = filepath.Join(p.daemon.config.DataDir, "scratch", "worker-"+rand.Text()+"-"+url.PathEscape(p.start.Run))
	if err := checkDisk(setup.ScratchDir); err != nil {
		return "", err
	}
	output := io.Discard
	if p.start.Run != "" {
		run, err := p.daemon.runs.enter(p.start.Run)
		if err != nil {
			return "", err
		}
		defer p.daemon.runs.leave(run)
		p.daemon.mirrors.Lend(run.id)
		setup.CopiesDir, output = run.copies, run.log
	}
	child, err := spawn(p.cmd(binary))
	if err != nil {
		return "", explainExec(binary, err)
	}
	defer child.close()
	fmt.Fprintf(output, "--- attempt %d started at %s\n", p.start.Attempt, time.Now().Format(time.RFC3339))
	pid := child.cmd.Process.Pid
	p.log.Info("worker started", zap.Int("pid", pid))
	p.report(&weirpb.Report{Report: &weirpb.Report_Started{Started: &weirpb.Started{Pid: int64(pid)}}})
	reason = p.supervise(child, setup, output)
	fmt.Fprintf(output, "--- the worker of attempt %d ended: %s\n", p.start.Attempt, reason)
	return reason, nil
}

func (p *process) cmd(binary string) *exec.Cmd {
	cmd := &exec.Cmd{Path: binary, Args: []string{"weir-worker-" + p.start.Job}, Env: workerEnvironment(os.Environ())}
	// Relative paths in the job's arguments mean what they meant to the submitter, where they can.
	if info, err := os.Stat(p.start.Dir); err == nil && info.IsDir() {
		cmd.Dir = p.start.Dir
	}
	return cmd
}

// supervise relays commands, events and output until the worker has exited and all it said is passed on.
func (p *process) supervise(c *child, setup *weirpb.Init, log io.Writer) (reason string) {
	guard := p.daemon.memory
	t := &tenant{pid: c.cmd.Process.Pid, share: setup.Memory, follows: p.follows.Load, kill: func(reason error) {
		p.stop(misconduct{reason})
		c.kill()
	}}
	guard.add(t)
	var relays sync.WaitGroup
	relays.Go(func() { p.writeCommands(c.commands, setup) })
	relays.Go(func() { p.readEvents(c.events, t) })
	relays.Go(func() { _, _ = io.Copy(p.withEcho(log, p.daemon.config.Stdout), c.stdout) })
	relays.Go(func() { _, _ = io.Copy(p.withEcho(io.MultiWriter(log, &p.stderr), p.daemon.config.Stderr), c.stderr) })
	reason = c.wait(p.ctx)
	guard.remove(t)
	if p.ctx.Err() == nil && c.wasKilled() && t.used > t.share {
		reason += ", perhaps for lack of memory, since " + t.describeUse()
	}
	p.stop(errWorkerEnded)
	relays.Wait()
	if m, ok := errors.AsType[misconduct](context.Cause(p.ctx)); ok {
		return "ended by its TaskManager: " + m.Error()
	}
	return reason
}

func (p *process) withEcho(w, echo io.Writer) io.Writer {
	if echo == nil || p.start.Run == "" {
		return w
	}
	return io.MultiWriter(w, echo)
}

func (p *process) writeCommands(pipe io.Writer, setup *weirpb.Init) {
	for _, err := protodelim.MarshalTo(pipe, setup); err == nil; {
		select {
		case command := <-p.commands:
			_, err = protodelim.MarshalTo(pipe, command)
		case <-p.ctx.Done():
			return
		}
	}
}

func (p *process) readEvents(pipe io.Reader, t *tenant) {
	reader := bufio.NewReader(pipe)
	for {
		event := &weirpb.Event{}
		err := protodelim.UnmarshalOptions{MaxSize: maxEventSize}.UnmarshalFrom(reader, event)
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return
		case err != nil:
			p.stop(misconduct{fmt.Errorf("it sent an event that cannot be read: %w", err)})
			return
		case event.GetRenewed() != "":
			p.credentials.Store(new(event.GetRenewed()))
		case event.GetProfiled() != nil:
			select {
			case p.profiles <- event.GetProfiled():
			default: // Nobody asked.
			}
		default:
			if stats := event.GetStats(); stats != nil {
				stats.MemoryExcess = p.daemon.memory.excessOf(t)
			}
			p.report(&weirpb.Report{Report: &weirpb.Report_Event{Event: event}})
		}
	}
}

// profile has the worker profile itself.
func (p *process) profile(query *weirpb.Query_Profile) ([]byte, error) {
	if !p.profiling.TryLock() {
		return nil, errors.New("the worker is already taking a profile")
	}
	defer p.profiling.Unlock()
	p.command(&weirpb.Command{Command: &weirpb.Command_Profile{Profile: &weirpb.TakeProfile{Kind: query.Kind, Duration: query.Duration}}})
	select {
	case result := <-p.profiles:
		if result.Error != "" {
			return nil, errors.New(result.Error)
		}
		return result.Data, nil
	case <-p.ctx.Done():
		return nil, errWorkerEnded
	}
}

// validText makes s valid UTF-8, as a protobuf string must be. An invalid one would break the control stream.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
