package main

import (
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/e2e/branches"
	"github.com/weirstream/weir/e2e/cluster"
)

// finish lets the jobs end, checks their output and snapshots, and then takes everything down in good order.
func (s *site) finish() {
	s.bucket.late.Wait()
	for _, j := range s.jobs {
		j.books.End()
	}
	for _, j := range s.jobs {
		status := s.AwaitFinished(j.name)
		j.noteEnd(status)
		j.noteOutput()
		lines := branches.Check(s.t, j.books)
		s.note("%s: %d lines are exact, after %d attempts and %d checkpoints; rollback points: %d", j.name, lines, j.attempts, j.checkpoints, len(status.RollbackPoints))
		for _, kept := range keptCheckpoints(status) {
			s.Must("state", "verify", client.CheckpointURL(status, kept))
		}
		for _, savepoint := range j.savepoints {
			s.Must("state", "verify", savepoint)
		}
		s.expectNone("files that no checkpoint needs", func() []string { return s.garbage(status) })
		s.expectNone("unfinished output", j.hiddenFiles)
		s.Must("delete", j.name)
	}
	s.expectNone("objects in storage", s.strayObjects)
	s.expectNone("files of TaskManagers", func() []string {
		return slices.Concat(glob(s.Dir, "*/copies/*"), glob(s.Dir, "*/mirrors/*"), glob(s.Dir, "*/logs/*"), glob(s.Dir, "*/scratch/*"))
	})
	for _, d := range slices.Concat(s.TaskManagers, s.JobManagers) {
		if workers := d.Workers(); len(workers) > 0 {
			s.t.Errorf("%s still has the workers %v", d.Name, workers)
		}
		d.Signal(syscall.SIGTERM)
		if code := d.Wait(); code != 0 {
			s.t.Errorf("%s exited with %d after SIGTERM", d.Name, code)
		}
	}
}

// expectNone gives clean-up, which runs in the background, some time.
func (s *site) expectNone(what string, find func() []string) {
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		left := find()
		if len(left) == 0 {
			return
		}
		if time.Since(began) > cluster.Patience/4 {
			s.t.Errorf("left over: %d %s, such as\n%s", len(left), what, strings.Join(left[:min(len(left), 20)], "\n"))
			return
		}
	}
}

func glob(dir, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	return paths
}

func (s *site) objects(folder storage.Storage) []string {
	names, err := checkpoint.Names(context.Background(), folder)
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	return names
}

// keptCheckpoints returns a job's retained checkpoints, and those that it keeps for a rollback.
func keptCheckpoints(status *weirpb.JobStatus) []*weirpb.Completed {
	kept := slices.Clone(status.Retained)
	for _, point := range status.RollbackPoints {
		kept = append(kept, point.Checkpoint)
	}
	return kept
}

// garbage lists what is in a run's folder and belongs to none of its kept checkpoints.
func (s *site) garbage(status *weirpb.JobStatus) []string {
	run, needed := storage.Sub(s.bucket, status.Folder), map[string]bool{"marker": true}
	for _, kept := range keptCheckpoints(status) {
		snapshot, err := checkpoint.ReadSnapshot(context.Background(), run, kept.Manifest)
		if err != nil {
			s.t.Fatalf("%v", err)
		}
		files := append([]*weirpb.File{kept.Manifest}, snapshot.Manifest.Parts...)
		for _, part := range snapshot.Parts {
			files = append(files, checkpoint.FilesOf(part)...)
		}
		for _, f := range files {
			needed[f.Name] = true
		}
		needed[checkpoint.MarkName(kept.Manifest)] = true
	}
	return slices.DeleteFunc(s.objects(run), func(name string) bool { return needed[name] })
}

// strayObjects lists all in storage but the cluster's marker and the savepoints. A command
// that a fault made fail may have left one folder: half a savepoint, or an upload that is swept after a day.
func (s *site) strayObjects() (stray []string) {
	abandoned := make(map[string]bool)
	for _, name := range s.objects(s.bucket) {
		folder := path.Dir(name)
		switch {
		case matches(".weir/*/marker", name):
		case slices.ContainsFunc(s.jobs, func(j *job) bool { return slices.Contains(j.savepoints, bucketURL+"/"+folder) }):
		case matches("*/savepoints/*", folder) || matches(".weir/*/transfers/*", folder):
			abandoned[folder] = true
		default:
			stray = append(stray, name)
		}
	}
	if len(abandoned) > int(s.refusals.Load()) {
		return slices.AppendSeq(stray, maps.Keys(abandoned))
	}
	return stray
}

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name)
	return matched
}
