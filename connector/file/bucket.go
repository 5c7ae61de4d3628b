package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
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
		err = o.Err
		if err != nil {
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
		patternErr = cmp.Or(patternErr, err)
		if matches {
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
	return b.openRange(ctx, file, offset, file.stamp.Size)
}

func (b bucket) openRange(ctx context.Context, file entry, offset, end int64) (io.ReadCloser, error) {
	if offset >= end {
		return http.NoBody, nil
	}
	var options minio.GetObjectOptions
	if end < file.stamp.Size {
		options.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, end-1))
	} else if offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	body, o, _, err := b.client.GetObject(ctx, b.name, b.key(file.name), options)
	switch {
	case minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return nil, errChanged
	case err != nil:
		return nil, b.explain("read", file.name, err)
	case b.entryOf(o).stamp != Stamp{Size: end - offset, ETag: file.stamp.ETag}:
		return nil, errors.Join(errChanged, body.Close())
	}
	return download{body, b, file.name}, nil
}

func (b bucket) openRandom(ctx context.Context, file entry) (randomFile, error) {
	return rangeReader(func(offset, end int64) (io.ReadCloser, error) { return b.openRange(ctx, file, offset, end) }), nil
}

// rangeReader reads an object with one request for each read.
type rangeReader func(offset, end int64) (io.ReadCloser, error)

func (open rangeReader) ReadAt(p []byte, offset int64) (int, error) {
	body, err := open(offset, offset+int64(len(p)))
	if err != nil {
		return 0, err
	}
	defer body.Close()
	return io.ReadFull(body, p)
}

func (rangeReader) readAhead() int { return maxReadBytes }

func (rangeReader) Close() error { return nil }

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
