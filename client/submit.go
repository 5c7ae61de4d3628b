package client

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Job describes a job to submit, or the next version of one. In an upgrade, a setting that is zero stays
// as it is. In a submission it is taken from the snapshot in From, or else from the defaults.
type Job struct {
	// Program is a Go package, a Go file or a binary.
	Program string
	Args    []string
	// Name defaults to the one that the job passes to stream.Main.
	Name        string
	Parallelism uint32
	// MaxParallelism, unless it is zero, lets the job autoscale from Parallelism up to this.
	MaxParallelism     uint32
	Backend            weirpb.Backend
	CheckpointInterval time.Duration
	// Standby, unless nil, says whether followers on spare slots stand by to take over after a failure.
	Standby *bool
	// From is a snapshot to start from: a path on this machine, or a URL as the JobManager sees it.
	From string
	// DropState names stored states to leave behind, as "operator/state".
	DropState []string
	// DropField names stored fields that the job's types may lack, as "operator/state/Field".
	DropField []string
	// Patience is how long an upgrade waits for a version that makes no headway. Zero means 30 s.
	Patience time.Duration
	// RewindTime, unless it is zero, is the time that later stored watermarks go back to.
	RewindTime time.Time
	// Retain is how many checkpoints the job keeps, and Keep how many scheduled savepoints.
	Retain, Keep uint32
	// SavepointEvery, unless it is nil, is the time between scheduled savepoints. Zero turns them off.
	SavepointEvery *time.Duration
}

// Submit builds and uploads a job, and returns once it has its first checkpoint
// or has to wait for something, such as slots.
func (c *Client) Submit(ctx context.Context, job Job) (*weirpb.JobStatus, error) {
	request, release, err := c.stage(ctx, job)
	defer release()
	if err != nil {
		return nil, err
	}
	return call(ctx, c, func(l *leader) (*weirpb.JobStatus, error) { return l.Submit(ctx, request) })
}

// UpgradeOptions say how far an upgrade goes.
type UpgradeOptions struct {
	// KeepArgs runs the new version with the old one's arguments.
	KeepArgs bool
	// Install submits the job if there is none, and does nothing if it already is as asked.
	Install bool
	// Review, if set, sees what the upgrade would do to each state before anything
	// changes. If it returns false, Upgrade returns that same response.
	Review func(*weirpb.UpgradeResponse) bool
	// Measure gives Review the size of each state even if the job's state is large. All of it is read for that.
	Measure bool
}

// Upgrade replaces the code of the job named job.Name and keeps its state. It
// returns when the new version has passed its trial, or fails when the old one is back.
func (c *Client) Upgrade(ctx context.Context, job Job, options UpgradeOptions) (*weirpb.UpgradeResponse, error) {
	if !options.Install {
		if _, err := c.Status(ctx, job.Name); err != nil {
			return nil, err
		}
	}
	submit, release, err := c.stage(ctx, job)
	defer release()
	if err != nil {
		return nil, err
	}
	upgrade := func(dryRun bool) (*weirpb.UpgradeResponse, error) {
		submit.Id = rand.Text()
		request := &weirpb.UpgradeRequest{
			Job: submit, KeepArgs: options.KeepArgs, Install: options.Install, Patience: durationpb.New(job.Patience),
			DryRun: dryRun, Quick: !options.Measure,
		}
		return call(ctx, c, func(l *leader) (*weirpb.UpgradeResponse, error) { return l.Upgrade(ctx, request) })
	}
	if options.Review != nil {
		if preview, err := upgrade(true); err != nil || !options.Review(preview) {
			return preview, err
		}
	}
	return upgrade(false)
}

// stage uploads a job's binary to the cluster's storage, and its snapshot too if that is on this machine.
// Call release even after an error: it removes the uploads that no job uses.
func (c *Client) stage(ctx context.Context, job Job) (request *weirpb.SubmitRequest, release func(), err error) {
	var transfers []string
	release = func() {
		for _, folder := range transfers {
			c.closeTransfer(ctx, folder)
		}
	}
	open := func() (folder string, err error) {
		folder, err = c.openTransfer(ctx)
		if err == nil {
			transfers = append(transfers, folder)
		}
		return folder, err
	}
	request = job.request()
	var local *localSnapshot
	if isURL(job.From) {
		request.From = &weirpb.Location{Url: job.From}
	} else if job.From != "" {
		local = &localSnapshot{path: job.From}
		local.storage, local.manifest, err = LocateSnapshot(ctx, job.From)
		if err != nil {
			return nil, release, err
		}
	}
	request.Program, err = c.uploadProgram(ctx, job, open)
	if err != nil || local == nil {
		return request, release, err
	}
	folder, err := open()
	if err != nil {
		return nil, release, err
	}
	request.From = &weirpb.Location{Folder: folder}
	return request, release, c.uploadSnapshot(ctx, local, folder)
}

func (c *Client) uploadProgram(ctx context.Context, job Job, openTransfer func() (string, error)) (*weirpb.Program, error) {
	cluster, err := c.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	binary, err := Build(ctx, job.Program, platforms(cluster)...)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	folder, err := openTransfer()
	if err != nil {
		return nil, err
	}
	file, err := c.uploadBinary(ctx, binary, folder)
	dir, _ := os.Getwd()
	return &weirpb.Program{Binary: file, Platform: binary.Platform, Args: job.Args, Dir: dir}, err
}

// platforms returns what the TaskManagers run, the one with the most slots first.
func platforms(cluster *weirpb.ClusterStatus) []string {
	var all []string
	slots := make(map[string]int)
	for _, t := range cluster.Taskmanagers {
		if !slices.Contains(all, t.Platform) {
			all = append(all, t.Platform)
		}
		slots[t.Platform] += int(t.Slots)
	}
	slices.SortStableFunc(all, func(a, b string) int { return slots[b] - slots[a] })
	return all
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func (job Job) request() *weirpb.SubmitRequest {
	path, _ := filepath.Abs(job.Program)
	request := &weirpb.SubmitRequest{
		Id: rand.Text(), Name: job.Name, Parallelism: job.Parallelism, Backend: job.Backend, DropState: job.DropState, DropField: job.DropField,
		MaxParallelism: job.MaxParallelism, Standby: job.Standby,
		FallbackName: notInName.ReplaceAllString(strings.TrimSuffix(filepath.Base(path), ".go"), "-"),
	}
	request.Retention = &weirpb.Retention{Checkpoints: job.Retain, Savepoints: job.Keep}
	if job.SavepointEvery != nil {
		request.Retention.SavepointEvery = durationpb.New(*job.SavepointEvery)
	}
	if !job.RewindTime.IsZero() {
		request.RewindTime = timestamppb.New(job.RewindTime)
	}
	if job.CheckpointInterval != 0 {
		request.CheckpointInterval = durationpb.New(job.CheckpointInterval)
	}
	return request
}
