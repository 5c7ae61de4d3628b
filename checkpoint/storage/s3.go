package storage

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	// One request needs no buffer, and leaves no hidden parts behind if its
	// process dies. S3 takes up to 5 GiB that way.
	maxSinglePut = 4 << 30

	s3DialTimeout  = 10 * time.Second
	s3StallTimeout = 30 * time.Second
	s3Tries        = 3
)

// s3Transport fails a request whose connection has moved no byte for s3StallTimeout.
var s3Transport = &http.Transport{
	Proxy: http.ProxyFromEnvironment,
	DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: s3DialTimeout}).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return stallConn{conn}, nil
	},
	MaxIdleConnsPerHost: 16,
	IdleConnTimeout:     s3StallTimeout / 2,
	DisableCompression:  true,
}

type stallConn struct{ net.Conn }

func (c stallConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(s3StallTimeout))
	return c.Conn.Read(p)
}

func (c stallConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(s3StallTimeout))
	return c.Conn.Write(p)
}

type bucket struct {
	client *minio.Client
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

// NewS3Client takes the endpoint, region and keys from the usual AWS settings.
func NewS3Client() (*minio.Client, error) {
	custom := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	endpoint, err := url.Parse(cmp.Or(custom, "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, fmt.Errorf("AWS_ENDPOINT_URL is %q: want http://HOST:PORT or https://HOST", custom)
	}
	keys := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	// A machine's role is only offered to AWS itself.
	onAWS := custom == "" || s3utils.IsAmazonEndpoint(*endpoint)
	if onAWS && !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		keys = append(keys, &credentials.IAM{})
	}
	return minio.New(endpoint.Host, &minio.Options{
		Creds:      credentials.NewChainCredentials(keys),
		Secure:     endpoint.Scheme == "https",
		Region:     cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		Transport:  s3Transport,
		MaxRetries: s3Tries,
	})
}

func (b bucket) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	if err := checkName(name); err != nil {
		return err
	}
	body := &exactReader{ctx, r, size}
	if size <= 0 {
		// The client would not look at the body.
		if _, err := io.ReadAll(body); err != nil {
			return b.explain("write", name, err)
		}
	}
	_, err := b.client.PutObject(ctx, b.name, name, body, size, minio.PutObjectOptions{
		DisableMultipart: size <= maxSinglePut,
		// Signing an empty body over plain HTTP would send it with no Content-Length.
		DisableContentSha256: size == 0,
	})
	return b.explain("write", name, err)
}

func (b bucket) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, name, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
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
