// Package leftovers removes the hidden files that a sink has left in its output folder.
//
// A sink removes the files of a run's earlier attempts itself. But when a job is deleted no worker runs, so the
// daemons must remove the files, and they link no connector. That is why this code is not in the file
// connector.
package leftovers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
)

// PendingSuffix ends the name of a hidden file that holds output.
const PendingSuffix = ".pending"

// Prefix returns what the names of an operator's files start with in a run. Its hidden files have a dot before that.
func Prefix(operator, run string) string { return operator + "-" + run + "-" }

// RemoveAll removes all the hidden files that an operator has left in the given runs.
func RemoveAll(ctx context.Context, left *weirpb.Leftovers) (err error) {
	for _, run := range left.Runs {
		err = errors.Join(err, Remove(ctx, left.Folder, Prefix(left.Operator, run), func(string) bool { return true }))
	}
	return err
}

// Remove removes hidden files from a local folder or an s3:// URL. It removes each file whose name is a dot,
// the prefix, and a rest for which doomed returns true. It stops at the first error. Pending files go first,
// since the other hidden files record whether the pending ones were committed.
func Remove(ctx context.Context, folder, prefix string, doomed func(rest string) bool) error {
	var place place = localFolder(folder)
	if location, inS3 := strings.CutPrefix(folder, "s3://"); inS3 {
		client, err := storage.NewS3Client()
		if err != nil {
			return err
		}
		bucket, key, _ := strings.Cut(location+"/", "/")
		place = bucketFolder{client, bucket, key}
	}
	names, err := place.list(ctx, "."+prefix)
	for _, pending := range []bool{true, false} {
		for _, name := range names {
			if err == nil && strings.HasSuffix(name, PendingSuffix) == pending && doomed(name[1+len(prefix):]) {
				err = cmp.Or(ctx.Err(), place.remove(ctx, name))
			}
		}
	}
	if err != nil {
		return fmt.Errorf("remove the hidden files in %s: %w", folder, err)
	}
	return nil
}

type place interface {
	list(ctx context.Context, prefix string) ([]string, error)
	remove(ctx context.Context, name string) error
}

type localFolder string

func (f localFolder) list(_ context.Context, prefix string) ([]string, error) {
	folder, err := os.Open(string(f))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), err
}

func (f localFolder) remove(_ context.Context, name string) error {
	if err := os.Remove(filepath.Join(string(f), name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

type bucketFolder struct {
	client storage.S3Client
	// key is empty or ends in a slash.
	bucket, key string
}

func (f bucketFolder) list(ctx context.Context, prefix string) (names []string, err error) {
	for o := range f.client.ListObjectsIter(ctx, f.bucket, minio.ListObjectsOptions{Prefix: f.key + prefix}) {
		if o.Err != nil {
			return nil, o.Err
		}
		names = append(names, path.Base(o.Key))
	}
	return names, ctx.Err()
}

func (f bucketFolder) remove(ctx context.Context, name string) error {
	if strings.HasSuffix(name, PendingSuffix) {
		if err := f.abortUploadOf(ctx, f.key+name); err != nil {
			return err
		}
	}
	return f.client.RemoveObject(ctx, f.bucket, f.key+name, minio.RemoveObjectOptions{})
}

// abortUploadOf aborts the multipart upload that a pending object names. It returns an error only if another
// try might do better. It ignores an upload that is gone, or that S3 refuses to abort.
func (f bucketFolder) abortUploadOf(ctx context.Context, key string) error {
	pending, err := f.client.Stat(ctx, f.bucket, key)
	if upload := UploadOf(pending); err == nil && upload.ID != "" {
		err = f.client.AbortMultipartUpload(ctx, f.bucket, upload.Key, upload.ID)
	}
	if err != nil && storage.S3FaultOf(err) == storage.S3Away {
		return err
	}
	return nil
}
