package storage_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/s3test"
)

func TestDirRemovesEmptiedFolders(t *testing.T) {
	root := t.TempDir()
	s := storage.Dir(root)
	put(t, s, "job/run/chk-1-1/part", "x")
	if err := s.Delete(t.Context(), "job/run/chk-1-1/part"); err != nil {
		t.Fatal(err)
	}
	if entries, err := os.ReadDir(root); err != nil || len(entries) > 0 {
		t.Fatalf("left %v, %v", entries, err)
	}
}

func TestDirListsAnUnfinishedWriteInItsFolder(t *testing.T) {
	s := storage.Dir(t.TempDir())
	r, w := io.Pipe()
	done := make(chan error)
	go func() { done <- s.Put(t.Context(), "chk-1-1/part", r, 2) }()
	_, _ = w.Write([]byte{1})
	objects, err := s.List(t.Context(), "")
	if err != nil || len(objects) != 1 || !strings.HasPrefix(objects[0].Name, "chk-1-1/.") {
		t.Errorf("listed %v, %v", objects, err)
	}
	w.Close()
	if <-done == nil {
		t.Error("stored half an object")
	}
	wantNames(t, s, "")
}

func TestRemoteListsMoreThanOneMessageHolds(t *testing.T) {
	s := storage.Memory()
	var want []string
	for i := range 1234 {
		want = append(want, fmt.Sprintf("%04d", i))
		put(t, s, want[i], "")
	}
	wantNames(t, serve(t, s), "", want...)
}

func TestUnknownIsNotAbsent(t *testing.T) {
	var down atomic.Bool
	bucket := s3test.Fake(t, func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			server.ServeHTTP(w, r)
		})
	}).Use(t)
	wantUnknown := func(s storage.Storage) {
		t.Helper()
		_, getErr := s.Get(t.Context(), "object")
		_, listErr := s.List(t.Context(), "")
		for _, err := range []error{getErr, listErr} {
			if err == nil || errors.Is(err, storage.ErrNotFound) {
				t.Errorf("got %v, want an unknown outcome", err)
			}
		}
	}
	wantUnknown(open(t, "s3://no-such-bucket"))
	down.Store(true)
	wantUnknown(serve(t, open(t, bucket)))
}

func TestBadLocationsAreRefused(t *testing.T) {
	s3test.New(t).Use(t)
	for _, loc := range []*weirpb.Location{
		{Url: "/tmp/x"}, {Url: "file://relative"}, {Url: "gs://bucket"}, {Url: "s3://"}, {Url: "s3://bucket/../x"},
		{Url: "file:///tmp", Folder: "../etc"}, {Folder: "/etc"},
	} {
		if _, err := storage.At(loc, storage.Memory()); err == nil {
			t.Errorf("opened %v", loc)
		}
	}
}
