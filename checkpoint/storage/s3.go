package storage

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

type bucket struct {
	client S3Client
	name   string
}

func openS3(name string) (Storage, error) {
	if err := s3utils.CheckValidBucketName(name); err != nil {
		return nil, err
	}
	client, err := NewS3Client()
	if err != nil {
		return nil, err
	}
	return bucket{client, name}, nil
}

func (b bucket) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	if err := checkName(name); err != nil {
		return err
	}
	body, err := bodyOf(ctx, r, size)
	if err == nil {
		err = b.client.Put(ctx, b.name, name, body, size)
	}
	return b.explain("write", name, err)
}

// bodyOf returns the bytes of r for an upload that must fail unless there are size of them.
func bodyOf(ctx context.Context, r io.Reader, size int64) (io.Reader, error) {
	if section, ok := r.(*io.SectionReader); ok && section.Size() == size {
		return section, nil
	}
	exact := &exactReader{ctx, r, size}
	if size > s3PartSize {
		return exact, nil
	}
	// The client would hold it in memory too, but might not read far enough to see it fail.
	data, err := io.ReadAll(exact)
	return bytes.NewReader(data), err
}

func (b bucket) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	body, _, _, err := b.client.GetObject(ctx, b.name, name, minio.GetObjectOptions{})
	if err != nil && S3FaultOf(err) == S3NoObject {
		return nil, notFound(name)
	}
	if err != nil {
		return nil, b.explain("read", name, err)
	}
	return objectBody{body, b, name}, nil
}

// An objectBody names its object if it breaks off.
type objectBody struct {
	io.ReadCloser
	from bucket
	name string
}

func (o objectBody) Read(p []byte) (int, error) {
	n, err := o.ReadCloser.Read(p)
	if err != io.EOF {
		err = o.from.explain("download", o.name, err)
	}
	return n, err
}

func (b bucket) List(ctx context.Context, prefix string) ([]Object, error) {
	if err := checkPrefix(prefix); err != nil {
		return nil, err
	}
	var objects []Object
	for o := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if o.Err != nil {
			return nil, b.explain("list", prefix, o.Err)
		}
		// Some servers and consoles stand in for a folder with an empty object.
		if !strings.HasSuffix(o.Key, "/") {
			objects = append(objects, Object{Name: o.Key, Size: o.Size, Modified: o.LastModified})
		}
	}
	// The iterator ends quietly when ctx does, and half a listing could hide the newest checkpoint.
	if err := ctx.Err(); err != nil {
		return nil, b.explain("list", prefix, err)
	}
	slices.SortFunc(objects, byName)
	return objects, nil
}

func (b bucket) Delete(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	return b.explain("delete", name, b.client.RemoveObject(ctx, b.name, name, minio.RemoveObjectOptions{}))
}

func (b bucket) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s s3://%s/%s: %w", verb, b.name, name, err)
}
