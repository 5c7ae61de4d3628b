// Package dashboard serves the JobManager's web pages, and the JSON behind them.
//
// The pages are static and hold no data. Every request for data or for an action
// must carry a token in its Authorization header. No cookie is set, so a browser
// never adds the token by itself, and a page of another origin, or of a name
// rebound to this address, has none to send.
package dashboard

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/credentials"
)

//go:embed assets
var assets embed.FS

// With Trusted Types required and no policy allowed, the browser refuses to make markup of any string.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Cluster reaches whichever JobManager leads, so a standby's dashboard is as good as the leader's.
type Cluster interface {
	Cluster(context.Context) (*weirpb.ClusterStatus, error)
	Jobs(context.Context) ([]*weirpb.JobStatus, error)
	Status(ctx context.Context, job string) (*weirpb.JobStatus, error)
	History(ctx context.Context, job string, day bool) (*weirpb.History, error)
	KnownSavepoints(ctx context.Context, job string) ([]*weirpb.SavepointStatus, error)
	LogTails(ctx context.Context, job string) ([]*weirpb.LogsResponse_Log, error)
	LastCheckpoint(ctx context.Context, job string) (storage.Storage, *weirpb.File, error)
	Savepoint(ctx context.Context, job string, stop bool) (url string, err error)
	// Rescale makes the job autoscale from parallelism up to most, unless most is zero.
	Rescale(ctx context.Context, job string, parallelism, most uint32) (*weirpb.JobStatus, error)
	Cancel(ctx context.Context, job string) (*weirpb.JobStatus, error)
	Resume(ctx context.Context, job string, skip ...string) (*weirpb.JobStatus, error)
	PreviewRollback(ctx context.Context, job string, checkpoint uint64) (*weirpb.RollbackResponse, error)
	Rollback(ctx context.Context, job string, checkpoint uint64, patience time.Duration) error
}

// Config is what a dashboard serves, and to whom.
type Config struct {
	Cluster Cluster
	// Metrics answers /metrics, which has a token of its own.
	Metrics     http.Handler
	Credentials *credentials.Credentials
	// Scratch is the folder that state is read through.
	Scratch string
}

type server struct {
	Config
	// reading admits one reader of state at a time, since each may copy a whole checkpoint.
	reading chan struct{}
}

// routes lists all that is served under /api/.
func (s *server) routes() []route {
	return []route{
		{"GET /api/me", credentials.View, answer(me)},
		{"GET /api/overview", credentials.View, promptly(answer(s.overview))},
		{"GET /api/jobs/{job}", credentials.View, promptly(answer(s.job))},
		{"GET /api/jobs/{job}/history", credentials.View, promptly(answer(s.history))},
		{"GET /api/jobs/{job}/savepoints", credentials.View, answer(s.savepoints)},
		{"GET /api/jobs/{job}/logs", credentials.View, answer(s.logs)},
		{"GET /api/jobs/{job}/state", credentials.View, answer(s.stateSizes)},
		{"POST /api/jobs/{job}/lookup", credentials.Operate, answer(s.lookup)},
		{"POST /api/jobs/{job}/savepoint", credentials.Operate, answer(s.savepoint(false))},
		{"POST /api/jobs/{job}/stop", credentials.Operate, answer(s.savepoint(true))},
		{"POST /api/jobs/{job}/rescale", credentials.Operate, answer(s.rescale)},
		{"POST /api/jobs/{job}/cancel", credentials.Operate, answer(s.cancel)},
		{"POST /api/jobs/{job}/resume", credentials.Operate, answer(s.resume)},
		{"POST /api/jobs/{job}/rollback-preview", credentials.Operate, answer(s.previewRollback)},
		{"POST /api/jobs/{job}/rollback", credentials.Operate, answer(s.rollback)},
	}
}

// New returns the handler of the pages, of /api/ and of /metrics.
func New(config Config) http.Handler {
	s := &server{config, make(chan struct{}, 1)}
	api := serveRoutes(s.routes())
	pages, _ := fs.Sub(assets, "assets") // The name is valid.
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(pages))
	mux.Handle("/api/", s.admit(links, "open the link that `weir ui` prints", http.MaxBytesHandler(api, maxRequest)))
	mux.Handle("/metrics", s.admit(metricsTokens, "send the one that `weir ui --metrics-token` prints, as a bearer token", config.Metrics))
	return withHeaders(http.NewCrossOriginProtection().Handler(mux))
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// answer sends a result as JSON, or an error as plain text for the page to show.
func answer[T any](handle func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := handle(r)
		var body []byte
		if err == nil {
			body, err = json.Marshal(result)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // It fails only if the browser has left.
	})
}
