package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/stream"
)

// bucket is an S3 bucket. It takes its endpoint and keys from the usual AWS settings.
type bucket struct {
	client storage.S3Client
	name   string
	login  *stream.Login
}

func openBucket(url string) (store, error) {
	name, _, _ := strings.Cut(strings.TrimPrefix(url, s3Scheme), "/")
	if err := s3utils.CheckValidBucketName(name); err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	client, err := storage.NewS3Client()
	return bucket{client, name, &stream.Login{}}, err
}

// loggedIn gives a bucket the login of a subtask, which knows whether the keys worked in earlier attempts.
func loggedIn(files store, s *stream.Subtask) store {
	if b, ok := files.(bucket); ok {
		b.login = stream.NewLogin(s)
		return b
	}
	return files
}

func (b bucket) key(url string) string {
	return strings.TrimPrefix(url[len(s3Scheme)+len(b.name):], "/")
}

func (b bucket) entryOf(o minio.ObjectInfo) entry {
	return entry{s3Scheme + b.name + "/" + o.Key, Stamp{Size: o.Size, ETag: strings.Trim(o.ETag, `"`)}}
}

func (b bucket) list(ctx context.Context, prefix string, recursive bool, take func(minio.ObjectInfo)) error {
	var err error
	for o := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: recursive}) {
		if err = o.Err; err != nil {
			break
		}
		if !strings.HasSuffix(o.Key, "/") {
			take(o)
		}
	}
	// The iterator ends quietly when the context does.
	return b.explain("list", s3Scheme+b.name+"/"+prefix, cmp.Or(err, ctx.Err()))
}

func (b bucket) find(ctx context.Context, url string) (found []entry, err error) {
	prefix := b.key(url)
	var pattern []string
	if prefix != "" {
		pattern = strings.Split(prefix, "/")
	}
	if i := strings.IndexAny(prefix, globCharacters); i >= 0 {
		prefix = prefix[:i]
	}
	var patternErr error
	err = b.list(ctx, prefix, true, func(o minio.ObjectInfo) {
		matches, err := matchPath(pattern, strings.Split(o.Key, "/"))
		if patternErr = cmp.Or(patternErr, err); matches {
			found = append(found, b.entryOf(o))
		}
	})
	return found, cmp.Or(err, patternErr)
}

func (b bucket) stat(ctx context.Context, name string) (entry, error) {
	o, err := b.client.Stat(ctx, b.name, b.key(name))
	return b.entryOf(o), b.explain("find", name, err)
}

func (b bucket) open(ctx context.Context, file entry, offset int64) (io.ReadCloser, error) {
	if offset >= file.stamp.Size {
		return http.NoBody, nil
	}
	var options minio.GetObjectOptions
	if offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	body, o, _, err := b.client.GetObject(ctx, b.name, b.key(file.name), options)
	switch {
	case minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return nil, errChanged
	case err != nil:
		return nil, b.explain("read", file.name, err)
	case b.entryOf(o).stamp != Stamp{Size: file.stamp.Size - offset, ETag: file.stamp.ETag}:
		return nil, errors.Join(errChanged, body.Close())
	}
	return download{body, b, file.name}, nil
}

// download is an object's body. After a broken connection, reading goes on from the split's position.
type download struct {
	io.ReadCloser
	from bucket
	name string
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != io.EOF {
		err = d.from.explain("read", d.name, err)
	}
	return n, err
}

func (b bucket) names(ctx context.Context, folder, prefix string) (names []string, err error) {
	err = b.list(ctx, b.key(folder+"/"+prefix), false, func(o minio.ObjectInfo) { names = append(names, path.Base(o.Key)) })
	return names, err
}

func (bucket) draft(name, scratch string) string { return filepath.Join(scratch, path.Base(name)) }

func (b bucket) keep(ctx context.Context, draft, name string) error {
	f, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		err = b.put(ctx, name, f, info.Size())
	}
	if err != nil {
		return err
	}
	return os.Remove(draft)
}

func (b bucket) touch(ctx context.Context, name string) error {
	return b.put(ctx, name, http.NoBody, 0)
}

func (b bucket) put(ctx context.Context, name string, r io.Reader, size int64) error {
	return b.explain("write", name, b.client.Put(ctx, b.name, b.key(name), r, size))
}

// move copies on the server, and then deletes. A copy can fail after its answer
// has begun with 200, so it counts only once it is seen to be there.
func (b bucket) move(ctx context.Context, from entry, to string) error {
	copied, err := b.stat(ctx, to)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = b.client.Client.CopyObject(ctx, minio.CopyDestOptions{Bucket: b.name, Object: b.key(to)}, minio.CopySrcOptions{Bucket: b.name, Object: b.key(from.name)})
		if err != nil {
			// Servers differ in how they say that the source is gone.
			if _, gone := b.stat(ctx, from.name); errors.Is(gone, fs.ErrNotExist) {
				return gone
			}
			return b.explain("copy to", to, err)
		}
		if copied, err = b.stat(ctx, to); errors.Is(err, fs.ErrNotExist) {
			return stream.Retryable(fmt.Errorf("%s is missing after it was copied", to))
		}
	}
	if err != nil {
		return err
	}
	if copied.stamp.Size != from.stamp.Size {
		return fmt.Errorf("%s has %d bytes, and should be a copy of the %d in %s: remove it", to, copied.stamp.Size, from.stamp.Size, from.name)
	}
	return b.remove(ctx, from.name)
}

func (b bucket) remove(ctx context.Context, name string) error {
	err := b.explain("delete", name, b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{}))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// explain tells an absent object from a refusal, and both from an outage.
func (b bucket) explain(verb, name string, err error) error {
	if err == nil {
		b.login.Worked()
		return nil
	}
	explained := fmt.Errorf("%s %s: %w", verb, name, err)
	switch storage.S3FaultOf(err) {
	case storage.S3NoObject:
		return fmt.Errorf("%s %s: %w", verb, name, fs.ErrNotExist)
	case storage.S3Denied:
		return b.login.Refused(explained)
	case storage.S3Refused:
		return explained
	default:
		return stream.Retryable(explained)
	}
}
