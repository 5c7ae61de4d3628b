package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/e2e/cluster"
)

const (
	bucketName = "chaos"
	bucketURL  = "s3://" + bucketName
)

// A bucket is a fake S3 server that can be made to misbehave towards the cluster.
type bucket struct {
	// Storage is how the test sees it, with no faults.
	storage.Storage
	address string
	server  http.Handler
	trouble atomic.Pointer[trouble]
	late    sync.WaitGroup
	outages outages
}

// A trouble spoils a share of the requests.
type trouble struct {
	spoil   func(*bucket, http.ResponseWriter, *http.Request)
	share   float64
	spoiled atomic.Int64
}

func newBucket(t cluster.T, address string) *bucket {
	objects := s3mem.New()
	if err := objects.CreateBucket(bucketName); err != nil {
		t.Fatalf("%v", err)
	}
	b := &bucket{address: address, server: gofakes3.New(objects).Server()}
	listener, err := net.Listen("tcp", address+":9000")
	if err != nil {
		t.Fatalf("%v", err)
	}
	front := &httptest.Server{Listener: listener, Config: &http.Server{Handler: b, ErrorLog: log.New(io.Discard, "", 0)}}
	front.Start()
	back := httptest.NewServer(b.server)
	t.Cleanup(func() {
		front.Config.Close()
		back.Close()
		b.late.Wait()
	})
	for _, setting := range settingsFor(back.URL) {
		key, value, _ := strings.Cut(setting, "=")
		_ = os.Setenv(key, value)
	}
	b.Storage, err = storage.Open(bucketURL)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return b
}

func (b *bucket) env() []string { return settingsFor("http://" + b.address + ":9000") }

func settingsFor(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL_S3=" + endpoint, "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=chaos", "AWS_SECRET_ACCESS_KEY=chaos",
		"AWS_EC2_METADATA_DISABLED=true", "NO_PROXY=*", "no_proxy=*",
	}
}

func (b *bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// As in S3, an upload that breaks off stores nothing.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if t := b.trouble.Load(); t != nil && rand.Float64() < t.share {
		t.spoiled.Add(1)
		t.spoil(b, w, r)
		return
	}
	b.server.ServeHTTP(w, r)
}

func (*bucket) refuse(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusServiceUnavailable)
}

// breakOff carries a request out, and hangs up in the middle of the answer.
func (b *bucket) breakOff(w http.ResponseWriter, r *http.Request) {
	answer := httptest.NewRecorder()
	b.server.ServeHTTP(answer, r)
	if half := answer.Body.Len() / 2; half > 0 {
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes()[:half])
		_ = http.NewResponseController(w).Flush()
	}
	panic(http.ErrAbortHandler)
}

// postpone says that a request has failed, and carries it out later.
func (b *bucket) postpone(w http.ResponseWriter, r *http.Request) {
	r = r.Clone(context.Background())
	b.late.Go(func() {
		time.Sleep(rand.N(2 * time.Second))
		b.server.ServeHTTP(httptest.NewRecorder(), r)
	})
	w.WriteHeader(http.StatusInternalServerError)
}
