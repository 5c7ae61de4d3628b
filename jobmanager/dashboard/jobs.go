package dashboard

import (
	"context"
	"errors"
	"net/http"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/describe"
	"github.com/weirstream/weir/jobmanager/flow"
	"github.com/weirstream/weir/jobmanager/why"
)

// message is sent as protobuf's own JSON, with its lists and zeros written out.
type message struct{ proto.Message }

func (m message) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m.Message)
}

func messages[M proto.Message](all []M) []message {
	list := make([]message, len(all))
	for i, m := range all {
		list[i] = message{m}
	}
	return list
}

// leaderPatience is a little less than the page waits for an answer.
const leaderPatience = 6 * time.Second

var errNoLeader = errors.New("this JobManager answers, but cannot reach one that leads: jobs run on meanwhile, and `weir cluster status` says more")

// promptly makes a request that the page repeats fail with [errNoLeader], in place of waiting for an election.
func promptly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeoutCause(r.Context(), leaderPatience, errNoLeader)
		defer cancel()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

type overview struct {
	Cluster message   `json:"cluster"`
	Jobs    []message `json:"jobs"`
}

func (s *server) overview(r *http.Request) (*overview, error) {
	cluster, err := s.Cluster.Cluster(r.Context())
	if err != nil {
		return nil, err
	}
	jobs, err := s.Cluster.Jobs(r.Context())
	for _, job := range jobs {
		job.Failures, job.SetAside = nil, nil // They can be long, and the list does not show them.
	}
	return &overview{message{cluster}, messages(jobs)}, err
}

type jobView struct {
	Job     message         `json:"job"`
	Why     why.Answer      `json:"why"`
	Tasks   []taskView      `json:"tasks"`
	Facts   []describe.Fact `json:"facts"`
	Actions []why.Action    `json:"actions"`
	// Lag is unset if no source publishes one.
	Lag *float64 `json:"lag,omitempty"`
}

type taskView struct {
	Number    int           `json:"number"`
	Operators []message     `json:"operators"`
	Inputs    []inputView   `json:"inputs"`
	Subtasks  []subtaskView `json:"subtasks"`
}

type inputView struct {
	From    int    `json:"from"`
	Routing string `json:"routing"`
}

type subtaskView struct {
	Stats         message `json:"stats"`
	TaskManager   string  `json:"taskmanager"`
	In            float64 `json:"in"`
	Out           float64 `json:"out"`
	Busy          float64 `json:"busy"`
	Backpressured float64 `json:"backpressured"`
}

func (s *server) job(r *http.Request) (*jobView, error) {
	job, err := s.Cluster.Status(r.Context(), r.PathValue("job"))
	if err != nil {
		return nil, err
	}
	tasks := flow.Of(job)
	view := &jobView{Job: message{job}, Why: why.ExplainTasks(job, tasks), Tasks: []taskView{}, Facts: describe.Facts(job), Actions: why.Actions(job)}
	running := job.State == weirpb.JobState_RUNNING
	for _, t := range tasks {
		view.Tasks = append(view.Tasks, viewOf(t, running))
	}
	if lag, known := flow.TotalLag(flow.Subtasks(tasks)); known && running {
		view.Lag = &lag
	}
	job.Concern = view.Why.Concern()
	job.Plan, job.Workers = nil, nil // view.Tasks has what the page needs of these.
	return view, nil
}

func viewOf(t *flow.Task, running bool) taskView {
	view := taskView{Number: t.Number, Inputs: []inputView{}, Subtasks: []subtaskView{}}
	for _, operator := range t.Operators {
		view.Operators = append(view.Operators, message{&weirpb.Operator{Id: operator.Id, Kind: operator.Kind, Site: operator.Site}})
	}
	for _, in := range t.Inputs {
		view.Inputs = append(view.Inputs, inputView{in.From.Chain.Number, in.Routing.String()})
	}
	for _, s := range t.Subtasks {
		var recent flow.Recent
		if running {
			recent = s.Recent
		}
		view.Subtasks = append(view.Subtasks, subtaskView{message{s.Stats_Task}, s.TaskManager, recent.In, recent.Out, recent.Busy, recent.Backpressured})
	}
	return view
}

func (s *server) history(r *http.Request) (message, error) {
	history, err := s.Cluster.History(r.Context(), r.PathValue("job"), r.URL.Query().Get("span") == "day")
	return message{history}, err
}

func (s *server) savepoints(r *http.Request) ([]message, error) {
	savepoints, err := s.Cluster.KnownSavepoints(r.Context(), r.PathValue("job"))
	return messages(savepoints), err
}

type logsView struct {
	Logs []logView `json:"logs"`
	// Missing has a sentence for each TaskManager whose log cannot be asked for.
	Missing []string `json:"missing,omitempty"`
}

type logView struct {
	TaskManager string `json:"taskmanager"`
	Text        string `json:"text"`
	Error       string `json:"error"`
}

func (s *server) logs(r *http.Request) (*logsView, error) {
	job, err := s.Cluster.Status(r.Context(), r.PathValue("job"))
	if err != nil {
		return nil, err
	}
	cluster, err := s.Cluster.Cluster(r.Context())
	if err != nil {
		return nil, err
	}
	logs, err := s.Cluster.LogTails(r.Context(), job.Name)
	view := &logsView{Logs: []logView{}, Missing: describe.MissingLogs(job, cluster)}
	for _, log := range logs {
		view.Logs = append(view.Logs, logView{log.Taskmanager, string(log.Answer.GetData()), log.Answer.GetError()})
	}
	return view, err
}
