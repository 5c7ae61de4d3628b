package file

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/weirstream/weir/checkpoint/leftovers"
	"github.com/weirstream/weir/stream"
)

// S3 has no rename, and a copy can be made twice. What can happen only once is the completion of a
// multipart upload. So each file is uploaded under its final name, and the commit completes the upload.
//
// Buckets often drop uploads that have been incomplete for a day or more. The pending object is
// therefore a full copy, from which the upload can be made again. Its metadata names the upload.

// spentError says that a pending object is there, and that its upload is not: that
// was completed or dropped, or the first release wrote the object and made none.
type spentError struct {
	kept time.Time
	// renew makes a new upload, by way of a local folder, and returns what prepare would.
	renew func(ctx context.Context, scratch string) (func(context.Context) error, error)
}

func (spentError) Error() string { return "the upload of a pending file is gone" }

func isNoSuchUpload(err error) bool { return minio.ToErrorResponse(err).Code == minio.NoSuchUpload }

func (bucket) draft(name, scratch string) string { return filepath.Join(scratch, path.Base(name)) }

// keeper uses one upload for all its tries, so that a request that arrives late cannot make the pending object name another.
func (b bucket) keeper(draft string, file pendingFile) func(context.Context) error {
	upload := leftovers.Upload{Key: b.key(file.name)}
	return func(ctx context.Context) (err error) {
		if upload.ID == "" {
			upload.ID, err = b.client.NewMultipartUpload(ctx, b.name, upload.Key, minio.PutObjectOptions{})
			if err != nil {
				return b.explain("start the upload of", file.name, err)
			}
		}
		if err := b.putTwice(ctx, draft, file, upload); err != nil {
			return err
		}
		return os.Remove(draft)
	}
}

// putTwice writes the pending object first, so that an upload that holds data can always be found and aborted.
func (b bucket) putTwice(ctx context.Context, draft string, file pendingFile, upload leftovers.Upload) error {
	f, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer f.Close()
	hash := md5.New()
	size, err := io.Copy(hash, f)
	if err != nil {
		return err
	}
	sum := base64.StdEncoding.EncodeToString(hash.Sum(nil))
	_, err = b.client.PutObject(ctx, b.name, b.key(file.pending), io.NewSectionReader(f, 0, size), size, sum, "",
		minio.PutObjectOptions{UserMetadata: upload.Metadata(), DisableContentSha256: true})
	if err != nil {
		return b.explain("write", file.pending, err)
	}
	_, err = b.client.PutObjectPart(ctx, b.name, upload.Key, upload.ID, 1, io.NewSectionReader(f, 0, size), size,
		minio.PutObjectPartOptions{Md5Base64: sum, DisableContentSha256: true})
	if isNoSuchUpload(err) {
		return nil // The commit renews it.
	}
	return b.explain("upload", file.name, err)
}

func (b bucket) savePiece(ctx context.Context, draft, piece string, from, to int64) error {
	f, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer f.Close()
	return b.put(ctx, piece, io.NewSectionReader(f, from, to-from), to-from)
}

func (b bucket) pieces(ctx context.Context, firstPiece string) (map[string]Stamp, error) {
	stamps := map[string]Stamp{}
	err := b.list(ctx, b.key(firstPiece), false, func(o minio.ObjectInfo) {
		piece := b.entryOf(o)
		stamps[piece.name] = piece.stamp
	})
	return stamps, err
}

func (b bucket) prepare(ctx context.Context, file pendingFile) (func(context.Context) error, error) {
	pending, err := b.client.Stat(ctx, b.name, b.key(file.pending))
	if err != nil {
		return nil, b.explain("find", file.pending, err)
	}
	if err := file.checkSize(pending.Size); err != nil {
		return nil, err
	}
	upload, parts := leftovers.UploadOf(pending), minio.ListObjectPartsResult{}
	if upload.ID != "" {
		parts, err = b.client.ListObjectParts(ctx, b.name, upload.Key, upload.ID, 0, 10)
	}
	if err != nil && !isNoSuchUpload(err) {
		return nil, b.explain("find the upload of", file.name, err)
	}
	if len(parts.ObjectParts) == 0 {
		return nil, spentError{kept: pending.LastModified, renew: func(ctx context.Context, scratch string) (func(context.Context) error, error) {
			return b.renew(ctx, b.entryOf(pending), file, scratch)
		}}
	}
	part := minio.CompletePart{PartNumber: 1, ETag: parts.ObjectParts[0].ETag}
	return func(ctx context.Context) error {
		_, err := b.client.CompleteMultipartUpload(ctx, b.name, upload.Key, upload.ID, []minio.CompletePart{part}, minio.PutObjectOptions{})
		if err != nil {
			// An earlier try may have completed it, and servers differ in how they say so. The next try finds out.
			return stream.Retryable(b.explain("complete the upload of", file.name, err))
		}
		return nil
	}, nil
}

func (b bucket) renew(ctx context.Context, pending entry, file pendingFile, scratch string) (func(context.Context) error, error) {
	draft := b.draft(file.pending, scratch)
	defer os.Remove(draft)
	err := b.download(ctx, pending, draft)
	if err == nil {
		err = b.keeper(draft, file)(ctx)
	}
	var publish func(context.Context) error
	if err == nil {
		publish, err = b.prepare(ctx, file)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errChanged) || errors.As(err, new(spentError)) {
		return nil, stream.Retryable(fmt.Errorf("another process is committing %s: %w", file.name, err))
	}
	return publish, err
}

func (b bucket) download(ctx context.Context, object entry, to string) error {
	body, err := b.open(ctx, object, 0)
	if err != nil {
		return err
	}
	defer body.Close()
	f, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, body)
	return errors.Join(err, f.Close())
}

func (bucket) syncFolders(map[string]bool) error { return nil }

// folderStamp returns the same for every folder, since a URL is the same folder on all hosts.
func (bucket) folderStamp(string) (Stamp, error) { return Stamp{}, nil }

func (b bucket) touch(ctx context.Context, name string) error {
	return b.put(ctx, name, http.NoBody, 0)
}

func (b bucket) put(ctx context.Context, name string, r io.Reader, size int64) error {
	return b.explain("write", name, b.client.Put(ctx, b.name, b.key(name), r, size))
}

func (b bucket) remove(ctx context.Context, name string) error {
	err := b.explain("delete", name, b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{}))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
