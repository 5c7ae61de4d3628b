package dashboard

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/credentials"
)

// tripwire is a cluster that counts calls, and fails them all with markup.
type tripwire struct{ calls int }

const markup = "<html><script>alert(1)</script>"

func (w *tripwire) trip() error {
	w.calls++
	return errors.New(markup)
}

func (w *tripwire) Cluster(context.Context) (*weirpb.ClusterStatus, error)  { return nil, w.trip() }
func (w *tripwire) Jobs(context.Context) ([]*weirpb.JobStatus, error)       { return nil, w.trip() }
func (w *tripwire) Savepoint(context.Context, string, bool) (string, error) { return "", w.trip() }
func (w *tripwire) ServeHTTP(http.ResponseWriter, *http.Request)            { w.calls++ }

func (w *tripwire) Status(context.Context, string) (*weirpb.JobStatus, error) { return nil, w.trip() }

func (w *tripwire) Rescale(context.Context, string, uint32, uint32) (*weirpb.JobStatus, error) {
	return nil, w.trip()
}

func (w *tripwire) Cancel(context.Context, string) (*weirpb.JobStatus, error) { return nil, w.trip() }

func (w *tripwire) Resume(context.Context, string, ...string) (*weirpb.JobStatus, error) {
	return nil, w.trip()
}

func (w *tripwire) PreviewRollback(context.Context, string, uint64) (*weirpb.RollbackResponse, error) {
	return nil, w.trip()
}

func (w *tripwire) Rollback(context.Context, string, uint64, time.Duration) error { return w.trip() }

func (w *tripwire) History(context.Context, string, bool) (*weirpb.History, error) {
	return nil, w.trip()
}

func (w *tripwire) KnownSavepoints(context.Context, string) ([]*weirpb.SavepointStatus, error) {
	return nil, w.trip()
}

func (w *tripwire) LogTails(context.Context, string) ([]*weirpb.LogsResponse_Log, error) {
	return nil, w.trip()
}

func (w *tripwire) LastCheckpoint(context.Context, string) (storage.Storage, *weirpb.File, error) {
	return nil, nil, w.trip()
}

var routes = []string{
	"GET /metrics", "GET /api/overview", "GET /api/jobs/a", "GET /api/jobs/a/logs", "GET /api/jobs/a/state",
	"POST /api/jobs/a/lookup", "POST /api/jobs/a/savepoint", "POST /api/jobs/a/stop", "POST /api/jobs/a/rescale",
	"GET /api/jobs/a/history", "GET /api/jobs/a/savepoints",
	"POST /api/jobs/a/cancel", "POST /api/jobs/a/resume", "POST /api/jobs/a/rollback-preview", "POST /api/jobs/a/rollback",
}

type site struct {
	*credentials.Credentials
	handler http.Handler
	wire    *tripwire
}

func newSite(t *testing.T) site {
	c, err := credentials.Generate()
	if err != nil {
		t.Fatal(err)
	}
	wire := &tripwire{}
	return site{c, New(Config{Cluster: wire, Metrics: wire, Credentials: c, Scratch: t.TempDir()}), wire}
}

// send makes a request with headers given as names and values, and reports whether it reached the cluster.
func (s site) send(route, body string, headers ...string) (w *httptest.ResponseRecorder, reached bool) {
	method, path, _ := strings.Cut(route, " ")
	r, w := httptest.NewRequest(method, "http://127.0.0.1:8081"+path, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	before := s.wire.calls
	s.handler.ServeHTTP(w, r)
	return w, s.wire.calls > before
}

func (s site) bearer() string {
	return "Bearer " + s.Token(credentials.Caller{}, credentials.Dashboard, time.Now().Add(time.Hour))
}

func TestNoTokenNoDataAndNoAction(t *testing.T) {
	s, other, later := newSite(t), newSite(t), time.Now().Add(time.Hour)
	for _, route := range routes {
		purpose, wrongPurpose := credentials.Dashboard, credentials.Metrics
		if route == "GET /metrics" {
			purpose, wrongPurpose = wrongPurpose, purpose
		}
		good, expired := s.Token(credentials.Caller{}, purpose, later), s.Token(credentials.Caller{}, purpose, time.Now().Add(-time.Second))
		_, signature, _ := strings.Cut(expired, ".")
		if _, reached := s.send(route, "{}", "Authorization", "Bearer "+good); !reached {
			t.Errorf("%s refuses a good token", route)
		}
		for name, headers := range map[string][]string{
			"no token":          nil,
			"an empty one":      {"Authorization", "Bearer "},
			"a cut one":         {"Authorization", "Bearer " + good[:len(good)-1]},
			"an expired one":    {"Authorization", "Bearer " + expired},
			"a prolonged one":   {"Authorization", "Bearer 0." + signature},
			"another purpose's": {"Authorization", "Bearer " + s.Token(credentials.Caller{}, wrongPurpose, later)},
			"another cluster's": {"Authorization", "Bearer " + other.Token(credentials.Caller{}, purpose, later)},
			"one in a cookie":   {"Cookie", "token=" + good},
			"a rebound name":    {"Host", "other.example:8081", "Origin", "http://other.example:8081", "Sec-Fetch-Site", "same-origin"},
		} {
			if w, reached := s.send(route+"?token="+good, "{}", headers...); reached || w.Code != http.StatusUnauthorized {
				t.Errorf("%s with %s: status %d, and reached the cluster: %v", route, name, w.Code, reached)
			}
		}
	}
}

func TestOtherOriginsAreRefused(t *testing.T) {
	s := newSite(t)
	for _, route := range routes {
		method, path, _ := strings.Cut(route, " ")
		w, reached := s.send("OPTIONS "+path, "", "Origin", "http://other.example", "Access-Control-Request-Method", method)
		if reached || w.Code < 400 || w.Header().Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s passes a preflight: %d %v", route, w.Code, w.Header())
		}
		if method != http.MethodPost {
			continue
		}
		for _, sign := range [][]string{{"Origin", "http://127.0.0.1:3000"}, {"Sec-Fetch-Site", "cross-site"}} {
			if w, reached := s.send(route, "{}", append(sign, "Authorization", s.bearer())...); reached || w.Code != http.StatusForbidden {
				t.Errorf("%s with %q: status %d", route, sign, w.Code)
			}
		}
		if _, reached := s.send("GET "+path, "{}", "Authorization", s.bearer()); reached {
			t.Errorf("GET %s acts", path)
		}
	}
}

func TestBadBodiesAreRefused(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct{ action, body string }{
		{"rescale", ""}, {"rescale", `{"parallelism": -1}`}, {"rescale", `{"parallelism": 1.5}`}, {"rescale", `{"parallelism": 4294967297}`},
		{"resume", `{"skip": "a"}`}, {"rollback", `{"checkpoint": "-1"}`}, {"rollback-preview", `{"checkpoint": 1.5}`},
		{"lookup", `{"key": "` + strings.Repeat("k", maxRequest) + `"}`},
	} {
		if w, reached := s.send("POST /api/jobs/a/"+c.action, c.body, "Authorization", s.bearer()); reached || !strings.HasPrefix(w.Body.String(), "want a") {
			t.Errorf("%s with %.40s: %d %s", c.action, c.body, w.Code, w.Body)
		}
	}
}

func TestErrorsAreText(t *testing.T) {
	s := newSite(t)
	w, _ := s.send("GET /api/jobs/a", "", "Authorization", s.bearer())
	if h := w.Header(); !strings.HasPrefix(h.Get("Content-Type"), "text/plain") || h.Get("X-Content-Type-Options") != "nosniff" || w.Body.String() != markup+"\n" {
		t.Errorf("got %v %s", h, w.Body)
	}
}

func TestPagesNeedNothingFromOutside(t *testing.T) {
	s := newSite(t)
	files, _ := fs.ReadDir(assets, "assets")
	forbidden := regexp.MustCompile(`https?://|innerHTML|outerHTML|insertAdjacentHTML|eval\(`)
	for _, file := range files {
		w, _ := s.send("GET /"+strings.TrimSuffix(file.Name(), "index.html"), "")
		if w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: %d %v", file.Name(), w.Code, w.Header())
		}
		if found := forbidden.FindString(strings.ReplaceAll(w.Body.String(), "http://www.w3.org/2000/svg", "")); found != "" {
			t.Errorf("%s has %s", file.Name(), found)
		}
	}
}
