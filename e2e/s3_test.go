//go:build connectors

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/s3test"
)

func TestFilesToS3AreExactThroughEveryFault(t *testing.T) {
	a := startArchive(t)
	for _, moment := range []s3Moment{
		{name: "before the commit", matches: isUpload, applied: true},
		{name: "after the receipt", matches: isReceipt, applied: true},
		{name: "as the upload is completed", matches: isCompletion},
		{name: "between that and the delete", matches: isCompletion, applied: true},
	} {
		t.Log("kill the workers", moment.name)
		job := a.AwaitCheckpoints("archive", 1)
		release := a.gate.catch(t, moment, a.feed)
		for _, worker := range job.Workers {
			_ = syscall.Kill(int(worker.Pid), syscall.SIGKILL) // one may have ended with the other
		}
		a.AwaitRecovery("archive", job.Attempt)
		release()
		a.awaitExact()
	}

	t.Log("stop the server in a commit, with more input to come")
	release := a.gate.catch(t, s3Moment{name: "a completion", matches: isCompletion}, a.feed)
	a.gate.stop()
	release()
	a.feed()
	time.Sleep(8 * time.Second) // the outage outlasts the failure detector's patience
	a.gate.start(t)
	a.awaitExact()

	for _, parallelism := range []string{"3", "1"} {
		t.Log("rescale to", parallelism)
		a.gate.catch(t, s3Moment{name: "an upload", matches: isUpload}, a.feed)()
		a.Must("rescale", "archive", parallelism)
		a.awaitExact()
	}

	for _, moment := range []s3Moment{{name: "in an upload", matches: isUpload}, {name: "in a commit", matches: isCompletion}} {
		t.Log("freeze the worker", moment.name)
		a.freezeAt(moment)
	}

	a.Must("stop", "archive", "--drain", "--to", t.TempDir())
	a.awaitExact()
}

// archive is the job of that name, and the answer that it should give.
type archive struct {
	*cluster.Cluster
	t      *testing.T
	gate   *s3Gate
	input  string
	output storage.Storage
	fed    int
}

func startArchive(t *testing.T) *archive {
	bucket := s3test.New(t)
	a := &archive{t: t, input: t.TempDir()}
	var err error
	a.output, err = storage.Open(bucket.Use(t) + "/out")
	check(t, err)
	a.gate = newS3Gate(t, os.Getenv("AWS_ENDPOINT_URL"))
	env := append(slices.Clone(bucket.Env), "AWS_ENDPOINT_URL=http://"+a.gate.address, "AWS_ENDPOINT_URL_S3=http://"+a.gate.address)
	a.Cluster = cluster.Start(t, cluster.Options{TaskManagers: 3, Env: env})
	a.Must("submit", cluster.Binary(t, "e2e/jobs/archive"), "-p", "2", "--checkpoint-interval", "100ms", "--", "--input", a.input, "--output", bucket.URL+"/out")
	return a
}

const archiveKinds = 5

// feed adds two files to the input.
func (a *archive) feed() {
	for range 2 {
		var text strings.Builder
		for range 500 {
			fmt.Fprintf(&text, "kind%d line%d\n", a.fed%archiveKinds, a.fed)
			a.fed++
		}
		draft, past := filepath.Join(a.input, ".draft"), time.Now().Add(-time.Hour)
		check(a.t, os.WriteFile(draft, []byte(text.String()), 0o600))
		check(a.t, os.Chtimes(draft, past, past))
		check(a.t, os.Rename(draft, filepath.Join(a.input, fmt.Sprint(a.fed))))
	}
}

// freezeAt pauses the only worker and its TaskManager, and wakes them when a successor has written more.
func (a *archive) freezeAt(moment s3Moment) {
	a.AwaitTaskManagers(3)
	job := a.AwaitCheckpoints("archive", 1)
	pid, daemon := int(job.Workers[0].Pid), a.TaskManager(job.Workers[0].Taskmanager)
	release := a.gate.catch(a.t, moment, a.feed)
	daemon.Signal(syscall.SIGSTOP)
	check(a.t, syscall.Kill(pid, syscall.SIGSTOP))
	a.Await("archive", "a successor", func(now *weirpb.JobStatus) bool { return now.Attempt > job.Attempt })
	a.feed()
	a.awaitExact()

	// With its TaskManager still asleep, nobody ends the old worker.
	check(a.t, syscall.Kill(pid, syscall.SIGCONT))
	release()
	a.feed()
	a.awaitExact()
	daemon.Signal(syscall.SIGCONT)
	cluster.Eventually(a.t, "the old worker to end", func() bool { return !cluster.Alive(pid) })
	a.awaitExact()
}

// awaitExact waits for as many lines as were fed. Each must be there once, in
// its kind's folder, and so must each number of each kind.
func (a *archive) awaitExact() {
	a.t.Helper()
	var lines []string
	cluster.Eventually(a.t, "all lines to be committed", func() bool {
		lines = a.committed()
		return len(lines) >= a.fed
	})
	seen, numbers := map[int]bool{}, map[[2]int]bool{}
	for _, line := range lines {
		var folder, kind, id, n int
		_, err := fmt.Sscanf(line, "kind%d kind%d line%d #%d", &folder, &kind, &id, &n)
		if err != nil || folder != kind || id%archiveKinds != kind || id >= a.fed || n > a.fed/archiveKinds || seen[id] || numbers[[2]int{kind, n}] {
			a.t.Fatalf("%q is wrong or repeated, in %d lines that should be %d", line, len(lines), a.fed)
		}
		seen[id], numbers[[2]int{kind, n}] = true, true
	}
}

// committed returns each committed line, after the name of its folder.
func (a *archive) committed() (lines []string) {
	objects, err := a.output.List(a.t.Context(), "")
	check(a.t, err)
	for _, object := range objects {
		if strings.HasPrefix(object.Name, ".") {
			continue
		}
		body, err := a.output.Get(a.t.Context(), object.Name)
		check(a.t, err)
		text, err := io.ReadAll(body)
		check(a.t, err)
		check(a.t, body.Close())
		for line := range strings.Lines(string(text)) {
			lines = append(lines, filepath.Dir(object.Name)+" "+line)
		}
	}
	return lines
}

// s3Gate stands between the workers and the S3 server. It can hold a request, and stop listening.
type s3Gate struct {
	address string
	proxy   *httputil.ReverseProxy
	trap    atomic.Pointer[s3Trap]
	stop    func()
}

// s3Moment is a request, just before the server gets it or just after it has applied it.
type s3Moment struct {
	name    string
	matches func(*http.Request) bool
	applied bool
}

type s3Trap struct {
	s3Moment
	caught         atomic.Bool
	released, done chan struct{}
}

func isCompletion(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
}

func isUpload(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".pending")
}

func isReceipt(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".receipt")
}

func newS3Gate(t *testing.T, endpoint string) *s3Gate {
	target, err := url.Parse(endpoint)
	check(t, err)
	g := &s3Gate{address: cluster.FreeAddress(t), proxy: httputil.NewSingleHostReverseProxy(target)}
	g.proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	g.start(t)
	t.Cleanup(func() { g.stop() })
	return g
}

func (g *s3Gate) start(t *testing.T) {
	listener, err := net.Listen("tcp", g.address)
	check(t, err)
	server, served := &http.Server{Handler: g}, make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	g.stop = sync.OnceFunc(func() {
		_ = server.Close()
		if err := <-served; !errors.Is(err, http.ErrServerClosed) {
			t.Error(err)
		}
	})
}

func (g *s3Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	trap := g.trap.Load()
	if trap == nil || !trap.matches(r) || !g.trap.CompareAndSwap(trap, nil) {
		g.proxy.ServeHTTP(w, r)
		return
	}
	defer close(trap.done)
	// The request reaches the server however late, and whatever becomes of its sender.
	body, _ := io.ReadAll(r.Body)
	late := r.Clone(context.Background())
	late.Body = io.NopCloser(bytes.NewReader(body))
	answer := httptest.NewRecorder()
	if trap.applied {
		g.proxy.ServeHTTP(answer, late)
	}
	trap.caught.Store(true)
	<-trap.released
	if !trap.applied {
		g.proxy.ServeHTTP(answer, late)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// catch calls cause, and returns once a request is held at the moment.
func (g *s3Gate) catch(t *testing.T, moment s3Moment, cause func()) (release func()) {
	trap := &s3Trap{s3Moment: moment, released: make(chan struct{}), done: make(chan struct{})}
	g.trap.Store(trap)
	cause()
	cluster.Eventually(t, "a request to catch: "+moment.name, trap.caught.Load)
	release = sync.OnceFunc(func() {
		close(trap.released)
		<-trap.done
	})
	t.Cleanup(release)
	return release
}
