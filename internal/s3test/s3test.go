// Package s3test gives a test an empty S3 bucket: on a fake server in the
// test's own process, or on the real one that WEIR_TEST_S3 names.
package s3test

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// A real server must accept these, as the one that `make test-s3` starts does.
const (
	accessKey = "weir-test"
	secretKey = "weir-test-secret"
	region    = "us-east-1"
)

// Bucket is an empty bucket for one test.
type Bucket struct {
	// URL is s3://NAME.
	URL string
	// Env holds the AWS settings that lead a process to the bucket, as KEY=VALUE.
	Env []string
}

// New makes a bucket on the server whose URL is in WEIR_TEST_S3, or else on a fake one.
func New(t testing.TB) *Bucket {
	t.Helper()
	if endpoint := os.Getenv("WEIR_TEST_S3"); endpoint != "" {
		return makeBucket(t, endpoint)
	}
	return Fake(t, func(server http.Handler) http.Handler { return server })
}

// Fake makes a bucket on a fake server, which wrap can make misbehave.
func Fake(t testing.TB, wrap func(server http.Handler) http.Handler) *Bucket {
	t.Helper()
	server := httptest.NewServer(wrap(gofakes3.New(s3mem.New()).Server()))
	t.Cleanup(server.Close)
	return makeBucket(t, server.URL)
}

// Use leads this process to the bucket until the test ends, and returns its URL.
func (b *Bucket) Use(t testing.TB) string {
	for _, setting := range b.Env {
		key, value, _ := strings.Cut(setting, "=")
		t.Setenv(key, value)
	}
	return b.URL
}

func makeBucket(t testing.TB, endpoint string) *Bucket {
	t.Helper()
	u, err := url.Parse(endpoint)
	if err != nil {
		t.Fatal(err)
	}
	client, err := minio.New(u.Host, &minio.Options{
		Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Secure: u.Scheme == "https", Region: region,
	})
	if err != nil {
		t.Fatal(err)
	}
	name := "weir-" + strings.ToLower(rand.Text())
	if err := client.MakeBucket(t.Context(), name, minio.MakeBucketOptions{}); err != nil {
		t.Fatalf("make a bucket at %s: %v", endpoint, err)
	}
	return &Bucket{URL: "s3://" + name, Env: []string{
		"AWS_ENDPOINT_URL=" + endpoint,
		"AWS_ENDPOINT_URL_S3=" + endpoint,
		"AWS_REGION=" + region,
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=" + secretKey,
		"AWS_SESSION_TOKEN=",
		"AWS_EC2_METADATA_DISABLED=true",
	}}
}
