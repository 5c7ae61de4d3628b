package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	s3Tries = 3
	// One request needs no buffer, and leaves no hidden parts behind if its
	// process dies. S3 takes up to 5 GiB that way.
	maxSinglePut = 4 << 30
	// s3PartSize is how much of a stream is kept in memory, to send its checksum ahead of it.
	s3PartSize = 64 << 20
)

// S3Client is the client that checkpoint storage and the file connector share.
// Use its Stat and Put in place of minio-go's, and [S3FaultOf] for all its errors.
type S3Client struct{ minio.Core }

// NewS3Client takes the endpoint, region and keys from the usual AWS settings.
func NewS3Client() (S3Client, error) {
	custom := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	endpoint, err := url.Parse(cmp.Or(custom, "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return S3Client{}, fmt.Errorf("AWS_ENDPOINT_URL is %q: want http://HOST:PORT or https://HOST", custom)
	}
	keys := &s3Keys{}
	// A machine's role is only offered to AWS itself.
	if s3utils.IsAmazonEndpoint(*endpoint) && !isTrue("AWS_EC2_METADATA_DISABLED") {
		keys.role = machineRole()
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:      credentials.New(keys),
		Secure:     endpoint.Scheme == "https",
		Region:     cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		Transport:  onlyS3Answers{s3Transport},
		MaxRetries: s3Tries,
	})
	if err != nil {
		return S3Client{}, err
	}
	// minio-go prefers Amazon's dual-stack names, which a VPC endpoint's private DNS may not cover.
	client.SetS3EnableDualstack(isTrue("AWS_USE_DUALSTACK_ENDPOINT") || strings.Contains(endpoint.Host, ".dualstack."))
	return S3Client{minio.Core{Client: client}}, nil
}

func isTrue(variable string) bool { return strings.EqualFold(os.Getenv(variable), "true") }

// Stat describes an object. If HEAD fails, its answer has no body to say why, so Stat asks again with GET.
func (c S3Client) Stat(ctx context.Context, bucket, key string) (minio.ObjectInfo, error) {
	info, err := c.StatObject(ctx, bucket, key, minio.StatObjectOptions{})
	if _, answered := errors.AsType[minio.ErrorResponse](err); !answered {
		return info, err
	}
	body, info, _, err := c.GetObject(ctx, bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return info, err
	}
	return info, body.Close()
}

// rereadable is a source that can be read once for its checksum and again to be sent.
type rereadable interface {
	io.ReaderAt
	io.Seeker
}

// Put stores the size bytes of r. Each request carries a Content-MD5, which S3
// checks, which Object Lock demands, and which every other S3 server knows too.
func (c S3Client) Put(ctx context.Context, bucket, key string, r io.Reader, size int64) error {
	_, twice := r.(rereadable)
	whole := size <= s3PartSize || twice && size <= maxSinglePut
	_, err := c.Client.PutObject(ctx, bucket, key, r, size, minio.PutObjectOptions{
		SendContentMd5: true, DisableMultipart: whole, PartSize: s3PartSize,
		// Signing an empty body over plain HTTP would send it with no Content-Length.
		DisableContentSha256: size == 0,
	})
	if err != nil && !whole && ctx.Err() != nil {
		// minio-go has tried to remove the parts, but with the context that has ended.
		cleaning, cancel := context.WithTimeout(context.WithoutCancel(ctx), s3DialTimeout)
		defer cancel()
		err = errors.Join(err, c.RemoveIncompleteUpload(cleaning, bucket, key))
	}
	return err
}

// An S3Fault says what an error of an [S3Client] means.
type S3Fault int

const (
	// S3Away means that S3 is unreachable or overloaded, or that something else answered for it.
	S3Away S3Fault = iota
	// S3NoObject means that S3 itself said that there is no such key.
	S3NoObject
	// S3Denied means that the keys could not be had, or that S3 does not accept them for this request.
	S3Denied
	// S3Refused means that S3 itself refused the request, and would refuse it again.
	S3Refused
)

// S3FaultOf classifies an error that is not nil.
func S3FaultOf(err error) S3Fault {
	if errors.Is(err, errNoKeys) {
		return S3Denied
	}
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	switch answer.Code {
	case minio.NoSuchKey:
		return S3NoObject
	case "ExpiredToken", "InvalidToken", "TokenRefreshRequired":
		return S3Denied
	case "RequestTimeout", "IncompleteBody", "RequestTimeTooSkewed", "BadDigest":
		return S3Away
	case "InvalidObjectState": // The object is archived, which comes as a 403.
		return S3Refused
	}
	switch status := answer.StatusCode; status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return S3Denied
	case http.StatusTemporaryRedirect, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return S3Away
	default:
		if status >= http.StatusMultipleChoices && status < http.StatusInternalServerError {
			return S3Refused
		}
		return S3Away
	}
}
