package monitoring

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/weirstream/weir/e2e/cluster"
)

// get returns the status of an answer, or zero if there is none.
func get(t *testing.T, url, token string) (code int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func awaitCode(t *testing.T, url string, want int) {
	t.Helper()
	cluster.Eventually(t, url+" to answer "+http.StatusText(want), func() bool {
		code, _ := get(t, url, "")
		return code == want
	})
}

func TestTaskManagerIsReadyWhileItHasALeader(t *testing.T) {
	t.Parallel()
	c, address := cluster.New(t, cluster.Options{}), cluster.FreeAddress(t)
	c.NewTaskManager("--http", address).Start()
	awaitCode(t, "http://"+address+"/healthz", http.StatusOK)
	awaitCode(t, "http://"+address+"/readyz", http.StatusServiceUnavailable)
	c.JobManagers[0].Start()
	awaitCode(t, "http://"+address+"/readyz", http.StatusOK)

	c.Run("ui").Refused(t, 1, "--http off")
	c.Run("ui", "--url", "localhost:8081").Refused(t, 2, "--url")
	c.Run("taskmanager", "start", "--http", address).Refused(t, 1, "already in use", "--http")
	c.Run("taskmanager", "start", "--http", "8081").Refused(t, 2, "HOST:PORT")

	c.JobManagers[0].Kill()
	awaitCode(t, "http://"+address+"/readyz", http.StatusServiceUnavailable)
}

func TestMetricsAndPagesOfARunningJob(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 3, JobManagerFlags: []string{"--http", "127.0.0.1:0", "--log-level", "debug"}})
	c.Must(stage(t, "healthy", "1", "200ms", "--stage", "healthy")...)
	c.Must(stage(t, "commit", "1", "200ms", "--stage", "commit")...)
	base, token, _ := strings.Cut(c.Must("ui"), "/#token=")
	metricsToken := c.Must("ui", "--metrics-token")
	awaitCode(t, base+"/readyz", http.StatusOK)

	const source, sink = `{job_name="healthy",operator="ticks",subtask="0"}`, `,operator="out",subtask="0"}`
	var text string
	for _, line := range []string{
		`weir_leader 1$`, `weir_slots{taskmanager=".+"} 3$`, `weir_slots_used{taskmanager=".+"} 2$`,
		`weir_job_state{job_name="healthy",state="RUNNING"} 1$`, `weir_job_restarts_total{job_name="healthy"} 0$`,
		`weir_records_in_total` + source + ` [1-9]`, `weir_idle_seconds_total` + source + ` [1-9]`,
		`weir_backpressured_seconds_total` + source, `weir_watermark_timestamp_seconds` + source + ` \d\.\d+e\+09$`,
		`weir_source_lag_records` + source + ` 42$`,
		`weir_custom_total{job_name="healthy",name="seen \\"so far\\""` + sink + ` [1-9]`,
		`weir_custom_level{job_name="healthy",name="level"` + sink + ` -7$`,
		`weir_checkpoint_age_seconds{job_name="healthy"} 0\.`,
		`weir_commit_age_seconds{job_name="healthy"} 0$`, `weir_commit_age_seconds{job_name="commit"} [1-9]`,
	} {
		pattern := regexp.MustCompile(`(?m)^` + line)
		cluster.Eventually(t, line, func() bool {
			_, text = get(t, base+"/metrics", metricsToken)
			return pattern.MatchString(text)
		})
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}

	for _, path := range []string{"overview", "jobs/healthy", "jobs/healthy/logs", "jobs/healthy/state"} {
		code, body := get(t, base+"/api/"+path, token)
		text += body
		if code != http.StatusOK {
			t.Errorf("%s: %d %s", path, code, body)
		}
	}
	text += c.JobManagers[0].Log()
	for _, secret := range []string{password, token, metricsToken} {
		if strings.Contains(text, secret) {
			t.Errorf("%q shows in a page, the metrics or the log", secret)
		}
	}

	c.JobManagers[0].Kill()
	c.JobManagers[0].Start()
	base, _, _ = strings.Cut(c.Must("ui"), "/#token=")
	if code, body := get(t, base+"/api/overview", token); code != http.StatusOK {
		t.Errorf("the next leader answers the old token with %d %s", code, body)
	}
}
