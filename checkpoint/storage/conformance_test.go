package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sync/errgroup"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/s3test"
)

func TestDir(t *testing.T) {
	conform(t, func(t *testing.T) storage.Storage { return open(t, "file://"+filepath.Join(t.TempDir(), "a b", "%2e")) })
}

func TestMemory(t *testing.T) {
	conform(t, func(*testing.T) storage.Storage { return storage.Memory() })
}

func TestSub(t *testing.T) {
	conform(t, func(t *testing.T) storage.Storage {
		s := storage.Memory()
		put(t, s, "job/run2/neighbor", "hidden")
		return storage.Sub(s, "job/run")
	})
}

func TestRemote(t *testing.T) {
	conform(t, func(t *testing.T) storage.Storage { return serve(t, storage.Dir(t.TempDir())) })
}

func TestS3(t *testing.T) {
	bucket := s3test.New(t).Use(t)
	conform(t, func(t *testing.T) storage.Storage { return open(t, bucket+"/"+t.Name()) })
}

// conform checks everything that the Storage interface promises.
func conform(t *testing.T, empty func(*testing.T) storage.Storage) {
	for name, check := range map[string]func(*testing.T, storage.Storage){
		"RoundTrip": checkRoundTrip, "Absent": checkAbsent, "List": checkList, "FailedPut": checkFailedPut,
		"BadNames": checkBadNames, "Concurrent": checkConcurrent,
	} {
		t.Run(name, func(t *testing.T) { check(t, empty(t)) })
	}
}

func checkRoundTrip(t *testing.T, s storage.Storage) {
	for _, size := range []int{0, 1, 256 << 10, 17<<20 + 3, 7} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		put(t, s, "chk-1-1/größe & 100%+?", string(data))
		if got := get(t, s, "chk-1-1/größe & 100%+?"); got != string(data) {
			t.Fatalf("wrote %d bytes and read %d others", size, len(got))
		}
	}
}

func checkAbsent(t *testing.T, s storage.Storage) {
	wantNames(t, s, "")
	put(t, s, "a/b", "x")
	for range 2 {
		if err := s.Delete(t.Context(), "a/b"); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := s.Get(t.Context(), "a/b"); !errors.Is(err, storage.ErrNotFound) {
		t.Fatalf("Get after Delete: %v", err)
	}
	wantNames(t, s, "")
}

func checkList(t *testing.T, s storage.Storage) {
	for _, name := range []string{"b", "a/c/d", "a-1/x", "a/b", "ab"} {
		put(t, s, name, name)
	}
	wantNames(t, s, "", "a-1/x", "a/b", "a/c/d", "ab", "b")
	wantNames(t, s, "a", "a-1/x", "a/b", "a/c/d", "ab")
	wantNames(t, s, "a/", "a/b", "a/c/d")
	wantNames(t, s, "a/c", "a/c/d")
	wantNames(t, s, "none/")
	objects, _ := s.List(t.Context(), "a/c/")
	if o := objects[0]; o.Size != 5 || o.Modified.IsZero() {
		t.Errorf("listed %+v", o)
	}
}

func checkFailedPut(t *testing.T, s storage.Storage) {
	put(t, s, "object", "old")
	broken := func(data string) io.Reader {
		return io.MultiReader(strings.NewReader(data), iotest.ErrReader(errors.New("broken")))
	}
	for name, source := range map[string]struct {
		r    io.Reader
		size int64
	}{
		"short": {strings.NewReader("ne"), 3}, "long": {strings.NewReader("newer"), 3}, "not empty": {strings.NewReader("n"), 0},
		"broken": {broken("n"), 3}, "broken at its end": {broken("new"), 3},
	} {
		if err := s.Put(t.Context(), "object", source.r, source.size); err == nil {
			t.Errorf("stored a source that is %s", name)
		}
		if got := get(t, s, "object"); got != "old" {
			t.Fatalf("a source that is %s left %q", name, got)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Put(ctx, "object", strings.NewReader("new"), 3); err == nil {
		t.Error("stored an object after its context ended")
	}
}

func checkBadNames(t *testing.T, s storage.Storage) {
	for _, name := range []string{"..", "../x", "a/../../x", "/x", "a//b", "./a", `..\x`, "a\x00"} {
		_, getErr := s.Get(t.Context(), name)
		_, listErr := s.List(t.Context(), name)
		for _, err := range []error{getErr, listErr, s.Put(t.Context(), name, strings.NewReader(""), 0), s.Delete(t.Context(), name)} {
			if !errors.Is(err, storage.ErrBadName) {
				t.Errorf("%q: got %v", name, err)
			}
		}
	}
}

// checkConcurrent has writers fill a folder that the others keep emptying.
func checkConcurrent(t *testing.T, s storage.Storage) {
	var group errgroup.Group
	for writer := range 4 {
		group.Go(func() (err error) {
			name := fmt.Sprintf("job/run/%d", writer)
			for range 10 {
				err = errors.Join(err, s.Put(t.Context(), name, bytes.NewReader([]byte{1}), 1), s.Delete(t.Context(), name))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	wantNames(t, s, "")
}

func open(t *testing.T, url string) storage.Storage {
	t.Helper()
	s, err := storage.Open(url)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func serve(t *testing.T, s storage.Storage) storage.Storage {
	t.Helper()
	c, err := credentials.Generate()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := c.NewServer(credentials.Rules{}.With(credentials.Cluster, weirpb.Storage_ServiceDesc), storage.ServerCodec())
	storage.Register(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.GracefulStop)
	conn, err := c.Dial(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return storage.Remote(conn)
}

func put(t *testing.T, s storage.Storage, name, data string) {
	t.Helper()
	if err := s.Put(t.Context(), name, strings.NewReader(data), int64(len(data))); err != nil {
		t.Fatal(err)
	}
}

func get(t *testing.T, s storage.Storage, name string) string {
	t.Helper()
	r, err := s.Get(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func wantNames(t *testing.T, s storage.Storage, prefix string, want ...string) {
	t.Helper()
	objects, err := s.List(t.Context(), prefix)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range objects {
		got = append(got, o.Name)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("List(%q) = %q, want %q", prefix, got, want)
	}
}
