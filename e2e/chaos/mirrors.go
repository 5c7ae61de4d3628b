package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"
)

// mirror returns a TaskManager that has a mirror of the Pebble job, or nil if the leader names none at once.
func (t *turn) mirror() *machine {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	status, _ := t.Client.Status(ctx, "pebble")
	var mirrors []*machine
	for _, mirror := range status.GetMirrors() {
		for i, d := range t.TaskManagers {
			if mirror.Taskmanager != "" && d.ID() == mirror.Taskmanager {
				mirrors = append(mirrors, t.hosts[i])
			}
		}
	}
	if len(mirrors) == 0 {
		return nil
	}
	return t.oneOf(mirrors)
}

// rotMirrors flips a byte in each file of one TaskManager's mirrors, as a failing disk would, with no trace in the
// file's time. It then kills another TaskManager, whose subtasks may restart on those files.
func (t *turn) rotMirrors() {
	m := t.mirror()
	if m == nil {
		return
	}
	rotten := 0
	for _, path := range glob(m.disk.Dir, "mirrors/*/*") {
		if t.flipByte(path) == nil {
			rotten++
		}
	}
	if rotten > 0 {
		t.note("damaged %d files on %s", rotten, m.Name)
		t.kill(t.busyOneOf(slices.DeleteFunc(slices.Clone(t.hosts), func(other *machine) bool { return other == m })))
	}
}

var errShared = errors.New("a worker may be reading the file")

// flipByte fails for an empty file, and for one that has just been removed. It also fails for a file that has
// other links, since damage between a worker's check of a file and its use would count against the job.
func (t *turn) flipByte(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	was, err := f.Stat()
	if err != nil {
		return err
	}
	if was.Sys().(*syscall.Stat_t).Nlink > 1 {
		return errShared
	}
	b, at := []byte{0}, t.random.Int64N(max(was.Size(), 1))
	if _, err := f.ReadAt(b, at); err != nil {
		return err
	}
	if _, err := f.WriteAt([]byte{^b[0]}, at); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, was.ModTime())
}
