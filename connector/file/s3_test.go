package file

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weirstream/weir/internal/s3test"
	"github.com/weirstream/weir/stream"
)

func upload(t *testing.T, url, contents string) {
	t.Helper()
	files, name, err := storeOf(url)
	must(t, err)
	must(t, files.(bucket).put(t.Context(), name, strings.NewReader(contents), int64(len(contents))))
}

func TestS3Commits(t *testing.T) {
	url := s3test.New(t).Use(t)
	for name, test := range commitCases {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.out = url + "/" + name
			test(r)
		})
	}
}

func TestS3ToS3ThroughCrashesAndRescales(t *testing.T) {
	url := s3test.New(t).Use(t)
	r, want := newRig(t), numbered(1500)
	upload(t, url+"/in/plain +%é", joined(want[:1000]))
	upload(t, url+"/in/deep/packed", zstded(joined(want[1000:])))
	upload(t, url+"/in/empty", "")
	upload(t, url+"/in/.hidden", "no\n")
	upload(t, url+"/input", "no\n")
	r.out, r.run.Interval = url+"/out/", 10*often
	r.build = func(job *stream.Job) {
		byLength := ByFolder(func(line string) string { return []string{"even", "odd +%é"}[len(line)%2] })
		stream.Read(job, "in", Lines(url+"/in", rangesOf(4000), Rate(3000))).Write("out", LineSink(r.out, byLength))
	}
	crashAndFinish(r, rand.New(rand.NewPCG(3, 0)), len(want))
	same(t, r.committed(), want)
	equal(t, hiddenIn(t, r.out), nil)
}

func TestS3IsWatchedAndAReplacedObjectIsNamed(t *testing.T) {
	url := s3test.New(t).Use(t)
	r := newRig(t)
	upload(t, url+"/a/1.txt", "1\n")
	upload(t, url+"/a/1.csv", "no\n")
	r.copyLines(url+"/*/*.txt", Watch(5*often))
	r.start(2).commits("1")
	upload(t, url+"/b/2.txt", "2\n")
	r.commits("1", "2")
	upload(t, url+"/a/1.txt", "3\n")
	r.fails(url+"/a/1.txt", "replaced")
	r.start(1).commits("1", "2", "3")
}

func TestS3MistakesAreNamed(t *testing.T) {
	url := s3test.New(t).Use(t)
	r := newRig(t)
	r.copyLines(url + "/absent")
	r.start(1).fails("no file is at " + url + "/absent")
	r.copyLines(url + "-absent/in")
	r.start(1).fails(url+"-absent", "bucket does not exist")
}

func TestAFlakyBucketLosesAndRepeatsNothing(t *testing.T) {
	var requests, faults atomic.Int64
	var flaky atomic.Bool
	url := s3test.Fake(t, func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if !flaky.Load() || requests.Add(1)%4 != 0 {
				server.ServeHTTP(w, request)
				return
			}
			// The request takes effect, and its answer is an error or breaks off.
			faults.Add(1)
			answer := httptest.NewRecorder()
			if server.ServeHTTP(answer, request); request.Method != http.MethodGet {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			for name, values := range answer.Header() {
				w.Header()[name] = values
			}
			w.WriteHeader(answer.Code)
			_, _ = w.Write(answer.Body.Bytes()[:min(answer.Body.Len()/2, 1000)])
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		})
	}).Use(t)
	r, want := newRig(t), numbered(1500)
	upload(t, url+"/in/plain", joined(want[:1000]))
	upload(t, url+"/in/packed", gzipped(joined(want[1000:])))
	r.out = url + "/out"
	r.copyLines(url+"/in", rangesOf(4000))
	flaky.Store(true)
	r.start(2).finish()
	flaky.Store(false)
	same(t, r.committed(), want)
	if faults.Load() < 5 {
		t.Errorf("only %d requests failed", faults.Load())
	}
}
