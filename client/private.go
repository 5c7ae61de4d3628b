package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/leftovers"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/datadir"
)

// PrivateConfig describes a cluster for one job on this machine.
type PrivateConfig struct {
	// Weir is the path of the weir command.
	Weir string
	// Dir keeps the cluster between uses. If it is empty, nothing is kept.
	Dir string
	// TaskManagerFlags are added to the TaskManager's command line.
	TaskManagerFlags []string
	// Stdout gets what the job prints.
	Stdout io.Writer
	// Logs, if set, gets the logs of the job and of the daemons.
	Logs io.Writer
}

// Private is a JobManager and a TaskManager that are this process's children, and end when it does.
type Private struct {
	*Client
	config    PrivateConfig
	temporary string
	claim     io.Closer
	address   string
	daemons   []*daemon
	// fail ends the context that StartPrivate returned.
	fail context.CancelCauseFunc
}

type daemon struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// StartPrivate starts a cluster with no slots yet. The context that it returns
// also ends, with the cause, if one of the daemons does.
func StartPrivate(ctx context.Context, config PrivateConfig) (*Private, context.Context, error) {
	p := &Private{config: config}
	ctx, p.fail = context.WithCancelCause(ctx)
	if err := p.start(ctx); err != nil {
		return nil, nil, errors.Join(err, p.Close())
	}
	return p, ctx, nil
}

func (p *Private) start(ctx context.Context) (err error) {
	if p.config.Dir == "" {
		p.temporary, err = os.MkdirTemp("", "weir-run-")
		if err != nil {
			return err
		}
		p.config.Dir = p.temporary
	}
	p.claim, err = datadir.Claim(p.config.Dir)
	if err != nil {
		return err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	err = p.spawn("jobmanager", w, "--listen", "127.0.0.1:0", "--http", "off")
	w.Close()
	if err != nil {
		return err
	}
	address, err := bufio.NewReader(r).ReadString('\n')
	if err != nil {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	p.address = strings.TrimSpace(address)
	p.Client, err = New([]string{p.address}, p.credentialsFile())
	if err == nil {
		p.learn()
	}
	return err
}

func (p *Private) credentialsFile() string { return filepath.Join(p.config.Dir, "credentials.pem") }

// spawn starts a daemon with its log in a file. The daemon sees no WEIR_* variable, and a Ctrl-C in the
// terminal does not reach it.
func (p *Private) spawn(kind string, stdout io.Writer, flags ...string) error {
	logPath := filepath.Join(p.config.Dir, kind+".log")
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	cmd := exec.Command(p.config.Weir, append([]string{
		kind, "start", "--attached", "--data", filepath.Join(p.config.Dir, kind), "--credentials", p.credentialsFile(),
	}, flags...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "WEIR_") })
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = stdout, log, &syscall.SysProcAttr{Setsid: true}
	if p.config.Logs != nil {
		cmd.Stderr = io.MultiWriter(log, p.config.Logs)
	}
	// The daemon exits when this pipe closes.
	_, err = cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		log.Close()
		return err
	}
	d := &daemon{cmd, make(chan struct{})}
	p.daemons = append(p.daemons, d)
	go func() {
		defer close(d.exited)
		_ = cmd.Wait()
		log.Close()
		text, _ := os.ReadFile(logPath)
		text = bytes.TrimSpace(text)
		last := bytes.TrimPrefix(text[bytes.LastIndexByte(text, '\n')+1:], []byte("weir: "))
		p.fail(fmt.Errorf("the %s ended (%s): %s", kind, cmd.ProcessState, last))
	}()
	return nil
}

// Launch adds the slots that a job needs, and starts it. If the cluster has the
// job from an earlier use, it goes on from its last checkpoint, upgraded if it
// has changed, and without the records at the positions in skip.
func (p *Private) Launch(ctx context.Context, job Job, skip []string) (*weirpb.JobStatus, error) {
	jobs, err := p.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	if len(jobs) == 0 {
		if len(skip) > 0 {
			return nil, errors.New("the job has not run in this folder, so no failure gave a position to skip: pass the --data of the run that failed")
		}
		slots, err := slotsFor(ctx, job)
		if err != nil {
			return nil, err
		}
		if err := p.addSlots(ctx, slots); err != nil {
			return nil, err
		}
		return p.Submit(ctx, job)
	}
	earlier := jobs[0]
	if job.Name != "" && job.Name != earlier.Name {
		return nil, fmt.Errorf("%s belongs to job %q: give each job its own --data", p.config.Dir, earlier.Name)
	}
	if err := p.addSlots(ctx, max(job.Parallelism, job.MaxParallelism, earlier.Parallelism, earlier.Autoscale.GetMax())); err != nil {
		return nil, err
	}
	if len(skip) > 0 {
		if _, err := p.Resume(ctx, earlier.Name, skip...); err != nil {
			return nil, err
		}
	}
	job.Name, job.From = earlier.Name, ""
	upgrade, err := p.Upgrade(ctx, job, UpgradeOptions{Install: true})
	if err != nil {
		return nil, err
	}
	if upgrade.Action == weirpb.UpgradeResponse_UNCHANGED && len(skip) == 0 && earlier.State == weirpb.JobState_FAILED {
		return p.Resume(ctx, job.Name)
	}
	return p.Status(ctx, job.Name)
}

// slotsFor returns the highest parallelism that a new job may have.
func slotsFor(ctx context.Context, job Job) (uint32, error) {
	if job.Parallelism > 0 || job.From == "" {
		return max(job.Parallelism, job.MaxParallelism, 1), nil
	}
	folder, file, err := LocateSnapshot(ctx, job.From)
	if err != nil {
		return 0, err
	}
	manifest, err := checkpoint.ReadManifest(ctx, folder, file)
	return manifest.GetParallelism(), err
}

func (p *Private) addSlots(ctx context.Context, slots uint32) error {
	flags := append([]string{"--jobmanager", p.address, "--slots", strconv.Itoa(int(slots))}, p.config.TaskManagerFlags...)
	if p.config.Logs != nil {
		flags = append(flags, "--echo-logs")
	}
	if err := p.spawn("taskmanager", p.config.Stdout, flags...); err != nil {
		return err
	}
	for {
		if cluster, err := p.Cluster(ctx); err != nil || len(cluster.Taskmanagers) > 0 {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Close stops a running job at a checkpoint, ends the daemons, and removes a temporary folder.
func (p *Private) Close() error {
	defer p.fail(nil)
	if p.Client != nil {
		_ = p.Client.Close()
	}
	// The TaskManager goes first, while there is still a JobManager to record the checkpoint.
	for _, d := range slices.Backward(p.daemons) {
		_ = d.cmd.Process.Signal(syscall.SIGTERM)
		<-d.exited
	}
	if p.claim != nil {
		p.claim.Close()
	}
	return errors.Join(p.discardSinkFiles(), os.RemoveAll(p.temporary))
}

// discardSinkFiles removes the hidden files of the job's sinks if the cluster's folder is temporary, since
// no later run can then commit them.
func (p *Private) discardSinkFiles() error {
	if p.temporary == "" {
		return nil
	}
	root := storage.Dir(filepath.Join(p.temporary, "jobmanager", "storage"))
	if folder, manifest, err := checkpoint.Find(context.Background(), root, ""); err == nil {
		return leftovers.Discard(storage.Sub(root, folder), manifest)
	}
	return nil // With no checkpoint, the job has written no output.
}
