package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/flow"
	"github.com/weirstream/weir/jobmanager/why"
)

// maxRequest leaves room for the longest key, escaped.
const maxRequest = 512 << 10

// message is sent as protobuf's own JSON, with its lists and zeros written out.
type message struct{ proto.Message }

func (m message) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m.Message)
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
	view := &overview{message{cluster}, []message{}}
	for _, job := range jobs {
		view.Jobs = append(view.Jobs, message{job})
	}
	return view, err
}

type jobView struct {
	Job   message    `json:"job"`
	Why   why.Answer `json:"why"`
	Tasks []taskView `json:"tasks"`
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
	view := &jobView{Job: message{job}, Why: why.ExplainTasks(job, tasks), Tasks: []taskView{}}
	for _, t := range tasks {
		view.Tasks = append(view.Tasks, viewOf(t, job.State == weirpb.JobState_RUNNING))
	}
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

type logView struct {
	TaskManager string `json:"taskmanager"`
	Text        string `json:"text"`
	Error       string `json:"error"`
}

func (s *server) logs(r *http.Request) ([]logView, error) {
	logs, err := s.Cluster.LogTails(r.Context(), r.PathValue("job"))
	views := []logView{}
	for _, log := range logs {
		views = append(views, logView{log.Taskmanager, string(log.Answer.GetData()), log.Answer.GetError()})
	}
	return views, err
}

// savepoint returns a handler that answers with the savepoint's URL.
func (s *server) savepoint(stop bool) func(*http.Request) (string, error) {
	return func(r *http.Request) (string, error) {
		return s.Cluster.Savepoint(r.Context(), r.PathValue("job"), stop)
	}
}

func (s *server) rescale(r *http.Request) (message, error) {
	var request struct{ Parallelism uint32 }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return message{}, fmt.Errorf("want a parallelism, as a whole number: %w", err)
	}
	job, err := s.Cluster.Rescale(r.Context(), r.PathValue("job"), request.Parallelism)
	return message{job}, err
}
