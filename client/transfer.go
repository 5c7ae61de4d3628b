package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/snapshot"
)

// isURL reports whether a place is a URL for the cluster to open, and not a path on this machine.
func isURL(place string) bool { return strings.Contains(place, "://") }

// openTransfer returns a new folder in the cluster's storage, to upload to or download from.
func (c *Client) openTransfer(ctx context.Context) (folder string, err error) {
	transfer, err := call(ctx, c, func(l *leader) (*weirpb.Transfer, error) {
		return l.OpenTransfer(ctx, &weirpb.OpenTransferRequest{Protocol: weirpb.Protocol})
	})
	return transfer.GetFolder(), err
}

// closeTransfer asks the cluster to remove a transfer, even if ctx has ended. It ignores a failure,
// because the cluster removes abandoned transfers by itself.
func (c *Client) closeTransfer(ctx context.Context, folder string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	_, _ = call(ctx, c, func(l *leader) (*weirpb.CloseTransferResponse, error) {
		return l.CloseTransfer(ctx, &weirpb.Transfer{Folder: folder})
	})
}

// withStorage runs move on the cluster's storage, and again if it failed because the leader was lost.
func (c *Client) withStorage(ctx context.Context, move func(storage.Storage) error) error {
	_, err := call(ctx, c, func(l *leader) (struct{}, error) {
		err := move(l.storage)
		if err != nil {
			if _, lost := l.GetCluster(ctx, &weirpb.GetClusterRequest{}); lost != nil {
				err = lost
			}
		}
		return struct{}{}, err
	})
	return err
}

func (c *Client) uploadBinary(ctx context.Context, binary *Binary, folder string) (f *weirpb.File, err error) {
	err = c.withStorage(ctx, func(s storage.Storage) error {
		local, err := os.Open(binary.Path)
		if err != nil {
			return err
		}
		defer local.Close()
		f, err = checkpoint.WriteFile(ctx, s, folder+"/binary", local, binary.Size)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("upload the job: %w", err)
	}
	return f, nil
}

// localSnapshot is a savepoint or checkpoint on this machine.
type localSnapshot struct {
	path     string
	storage  storage.Storage
	manifest *weirpb.File
}

// LocateSnapshot finds the snapshot that a path or URL stands for, as this machine sees it.
func LocateSnapshot(ctx context.Context, place string) (s storage.Storage, manifest *weirpb.File, err error) {
	if !isURL(place) {
		if info, err := os.Stat(place); err != nil || !info.IsDir() {
			return nil, nil, fmt.Errorf("%s: no such folder: name a savepoint, a checkpoint or a job's folder in storage", place)
		}
		absolute, err := filepath.Abs(place)
		if err != nil {
			return nil, nil, err
		}
		place = "file://" + absolute
	}
	location, manifest, err := checkpoint.Locate(ctx, place)
	if err != nil {
		return nil, nil, err
	}
	s, err = storage.At(location, nil)
	return s, manifest, err
}

func (c *Client) uploadSnapshot(ctx context.Context, local *localSnapshot, folder string) error {
	err := c.withStorage(ctx, func(s storage.Storage) error {
		return snapshot.Copy(ctx, local.storage, local.manifest, storage.Sub(s, folder))
	})
	if err != nil {
		return fmt.Errorf("%s: %w", local.path, err)
	}
	return nil
}

// SavepointOptions say where a savepoint goes, and what becomes of its job.
type SavepointOptions struct {
	// To is the folder in which the savepoint gets a folder of its own: a path on
	// this machine, or a URL as the JobManager sees it. Empty means the cluster's storage.
	To string
	// Stop ends the job at the savepoint. Drain first runs event time to its end.
	Stop, Drain bool
	// Patience is how long to wait for a job that makes no headway. Zero means 30 s.
	Patience time.Duration
}

// Savepoint returns the path or URL of a new savepoint of a job.
func (c *Client) Savepoint(ctx context.Context, name string, options SavepointOptions) (string, error) {
	request := &weirpb.SavepointRequest{Id: rand.Text(), Name: name, Stop: options.Stop, Drain: options.Drain, Patience: durationpb.New(options.Patience)}
	if options.To != "" && !isURL(options.To) {
		return c.savepointHere(ctx, request, options.To)
	}
	if options.To != "" {
		request.To = &weirpb.Location{Url: options.To}
	}
	response, err := call(ctx, c, func(l *leader) (*weirpb.SavepointResponse, error) { return l.Savepoint(ctx, request) })
	return response.GetUrl(), err
}

func (c *Client) savepointHere(ctx context.Context, request *weirpb.SavepointRequest, dir string) (string, error) {
	if _, err := c.Status(ctx, request.Name); err != nil {
		return "", err
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = checkWritable(dir)
	}
	if err != nil {
		return "", fmt.Errorf("cannot write a savepoint there, so the job is left as it was: %w", err)
	}
	transfer, err := c.openTransfer(ctx)
	if err != nil {
		return "", err
	}
	request.To, request.DownloadTo = &weirpb.Location{Folder: transfer}, strings.ToValidUTF8(dir, "?")
	// After an error the transfer stays, since the savepoint may yet arrive in it.
	response, err := call(ctx, c, func(l *leader) (*weirpb.SavepointResponse, error) { return l.Savepoint(ctx, request) })
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, path.Base(response.Folder))
	err = c.withStorage(ctx, func(s storage.Storage) error {
		return snapshot.Copy(ctx, storage.Sub(s, response.Folder), response.Manifest, storage.Dir(dir))
	})
	if err != nil {
		return "", fmt.Errorf("the savepoint was taken, and the cluster keeps it for a day at %s, but it was not copied to %s: %w", response.Url, dir, err)
	}
	c.closeTransfer(ctx, transfer)
	return dir, nil
}

func checkWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o770); err != nil {
		return err
	}
	probe, err := os.CreateTemp(dir, ".weir-probe-")
	if err != nil {
		return err
	}
	probe.Close()
	return os.Remove(probe.Name())
}
