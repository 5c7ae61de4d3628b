package file

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/checkpoint/leftovers"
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
			server.ServeHTTP(answer, request)
			if request.Method != http.MethodGet {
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

// takeAll moves the committed files away, as a reader does, and returns their lines.
func (r *rig) takeAll() (lines []string) {
	files, name, err := storeOf(r.out)
	must(r, err)
	found, err := files.find(r.Context(), name)
	must(r, err)
	for _, file := range found {
		lines = append(lines, linesIn(r, file.name)...)
		must(r, files.remove(r.Context(), file.name))
	}
	return lines
}

func TestAReaderTakesFilesWhileS3RefusesToDeleteTheirTwins(t *testing.T) {
	for name, status := range map[string]int{"503": http.StatusServiceUnavailable, "403": http.StatusForbidden} {
		t.Run(name, func(t *testing.T) {
			var refusing atomic.Bool
			var refused atomic.Int64
			url := s3test.Fake(t, func(server http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
					if refusing.Load() && request.Method == http.MethodDelete && strings.HasSuffix(request.URL.Path, ".pending") {
						refused.Add(1)
						http.Error(w, "<Error><Code>AccessDenied</Code></Error>", status)
						return
					}
					server.ServeHTTP(w, request)
				})
			}).Use(t)
			r, want := newRig(t), numbered(300)
			r.out, r.run.Interval = url+"/out", 10*often
			r.copyLines(r.write("in", joined(want)), Rate(1000), rangesOf(1000))
			refusing.Store(true)
			var got []string
			for _, enough := range []int{100, 200, 300} {
				r.start(2).until("the reader has more", func() bool {
					got = append(got, r.takeAll()...)
					return len(got) >= enough
				})
			}
			refusing.Store(false)
			r.start(2).finish()
			same(t, append(got, r.takeAll()...), want)
			equal(t, hiddenIn(t, r.out), nil)
			if refused.Load() == 0 {
				t.Error("no delete was refused")
			}
		})
	}
}

func TestAJobFinishesThoughS3NeverLetsItDelete(t *testing.T) {
	url := s3test.Fake(t, func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.Method == http.MethodDelete && strings.Contains(request.URL.Path, "/.") {
				http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
				return
			}
			server.ServeHTTP(w, request)
		})
	}).Use(t)
	r := newRig(t)
	r.out, r.run.Interval = url+"/out", time.Hour
	r.build = func(job *stream.Job) {
		from(job, []string{"1"}).Write("out", adjustedSink(r.out, func(w *writer) { w.removalPatience = often }))
	}
	r.start(1).finish()
	same(t, r.takeAll(), []string{"1"})
	r.start(1).finish()
	same(t, r.committed(), nil)
}

// uploads returns the incomplete uploads of the pending objects.
func (r *rig) uploads() (b bucket, uploads []leftovers.Upload) {
	files, root, err := storeOf(r.out)
	must(r, err)
	b = files.(bucket)
	for _, name := range hiddenIn(r, r.out) {
		info, err := b.client.Stat(r.Context(), b.name, b.key(root+"/"+name))
		must(r, err)
		if upload := leftovers.UploadOf(info); upload.ID != "" {
			uploads = append(uploads, upload)
		}
	}
	return b, uploads
}

func (r *rig) dropUploads() {
	b, uploads := r.uploads()
	if len(uploads) == 0 {
		r.Fatal("there is no upload to drop")
	}
	for _, upload := range uploads {
		must(r, b.client.AbortMultipartUpload(r.Context(), b.name, upload.Key, upload.ID))
	}
}

func TestS3DropsAnUploadWhileTheJobIsDown(t *testing.T) {
	r := newRig(t)
	r.out = s3test.New(t).Use(t) + "/out"
	r.crashInCommit("1\n", beforeCommit)
	r.dropUploads()
	r.start(1).commits("1")

	// After the receipt, nothing can tell a dropped upload from a file that a reader took.
	r.stop()
	r.crashInCommit("2\n", beforeMove)
	r.dropUploads()
	r.followLog(func(w *writer) { w.uploadsLast = -time.Hour })
	r.start(1).fails("S3 may have dropped the upload", ".pending")
}

func TestS3SweepAbortsTheUploadsOfEarlierAttempts(t *testing.T) {
	r := newRig(t)
	r.out = s3test.New(t).Use(t) + "/out"
	r.copyLines(r.write("log", ""), Follow(often))
	r.start(1).checkpoint()
	r.crash()
	b, _ := r.uploads()
	name := strings.Split(hiddenIn(t, r.out)[0][1:], "-000-")[0] + "-000-00000009.txt"
	must(t, b.keeper(r.write("draft", "no\n"), batch{Root: r.out}.file(output{Name: name, Size: 3}))(t.Context()))
	_, uploads := r.uploads()
	r.start(1).checkpoint()
	parts, err := b.client.ListObjectParts(t.Context(), b.name, uploads[0].Key, uploads[0].ID, 0, 10)
	if hidden := hiddenIn(t, r.out); len(parts.ObjectParts) > 0 || err != nil && !isNoSuchUpload(err) || len(hidden) != 1 {
		t.Errorf("the upload has %v (%v), and %q are hidden", parts.ObjectParts, err, hidden)
	}
}
