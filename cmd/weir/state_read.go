package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/internal/shell"
	"github.com/weirstream/weir/snapshot"
)

// readSnapshot returns one answer about the snapshot that an argument names.
func readSnapshot[T any](ctx context.Context, g *globals, name string, read func(*snapshot.Reader) (T, error)) (answer T, err error) {
	r, err := openSnapshot(ctx, g, name, func(r *snapshot.Reader) (err error) {
		answer, err = read(r)
		return err
	})
	if err != nil {
		return answer, err
	}
	return answer, r.Close()
}

// fetchSnapshot returns a reader that already holds the files of some states.
func fetchSnapshot(ctx context.Context, g *globals, name, state string) (*snapshot.Reader, error) {
	return openSnapshot(ctx, g, name, func(r *snapshot.Reader) error { return r.Fetch(ctx, state) })
}

// openSnapshot opens a path, a URL or a job's last checkpoint, and calls use with the reader. A running job may
// delete its checkpoint at any time, so afterwards the reader can rely only on the files that use has read.
func openSnapshot(ctx context.Context, g *globals, name string, use func(*snapshot.Reader) error) (*snapshot.Reader, error) {
	locate := func(ctx context.Context) (storage.Storage, *weirpb.File, error) {
		return client.LocateSnapshot(ctx, name)
	}
	if isJobName(name) {
		c, err := g.client()
		if err != nil {
			return nil, takenForJob(name, err)
		}
		defer c.Close()
		locate = func(ctx context.Context) (storage.Storage, *weirpb.File, error) {
			s, manifest, err := c.LastCheckpoint(ctx, name)
			return s, manifest, takenForJob(name, err)
		}
	}
	r, err := snapshot.OpenLatest(ctx, locate, "", use)
	_, damaged := errors.AsType[*checkpoint.DamageError](err)
	_, namesSnapshot := errors.AsType[*checkpoint.LocateError](err)
	if damaged && !namesSnapshot {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return r, err
}

// isJobName reports whether an argument names a job rather than a folder. A name with no slash does, unless the
// working folder has a finished snapshot of that name. Any other folder of that name does not count, since a
// job's source folder often has the job's name.
func isJobName(name string) bool {
	_, err := os.Stat(filepath.Join(name, checkpoint.MarkName(nil)))
	return err != nil && !strings.Contains(name, "/") && name != "." && name != ".."
}

// takenForJob adds a hint to an error about a job, if a folder has the same name.
func takenForJob(name string, err error) error {
	if _, absent := os.Stat(name); err != nil && absent == nil {
		return fmt.Errorf("%w; if you mean the folder, write %s", err, shell.Quote("./"+name))
	}
	return err
}

// printLines prints each value as a line of JSON.
func printLines[T any](values iter.Seq2[T, error]) error {
	return printUntilUnread(func(w io.Writer) error { return snapshot.WriteLines(w, values) })
}

// printUntilUnread calls write with the standard output. It is no error if the reader of the output closes it
// early.
func printUntilUnread(write func(io.Writer) error) error {
	// By default a closed pipe ends the process, which would leave its temporary files behind.
	signal.Ignore(syscall.SIGPIPE)
	err := write(os.Stdout)
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}
