package dashboard

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/weirstream/weir/jobmanager/describe"
)

// maxRequest leaves room for the longest key, escaped.
const maxRequest = 512 << 10

// decode reads a request's body. Its error says only what is wanted, since the decoder's own names Go types.
func decode[T any](r *http.Request, wanted string) (request T, err error) {
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		return request, errors.New("want " + wanted)
	}
	return request, nil
}

// savepoint returns a handler that answers with the savepoint's URL.
func (s *server) savepoint(stop bool) func(*http.Request) (string, error) {
	return func(r *http.Request) (string, error) {
		return s.Cluster.Savepoint(r.Context(), r.PathValue("job"), stop)
	}
}

func (s *server) rescale(r *http.Request) (message, error) {
	request, err := decode[struct{ Parallelism, MaxParallelism uint32 }](r, "a parallelism that is a whole number, and not in the billions")
	if err != nil {
		return message{}, err
	}
	job, err := s.Cluster.Rescale(r.Context(), r.PathValue("job"), request.Parallelism, request.MaxParallelism)
	return message{job}, err
}

func (s *server) cancel(r *http.Request) (message, error) {
	job, err := s.Cluster.Cancel(r.Context(), r.PathValue("job"))
	return message{job}, err
}

func (s *server) resume(r *http.Request) (message, error) {
	request, err := decode[struct{ Skip []string }](r, "a list of the positions to skip")
	if err != nil {
		return message{}, err
	}
	job, err := s.Cluster.Resume(r.Context(), r.PathValue("job"), request.Skip...)
	return message{job}, err
}

// A rollbackTarget names a checkpoint. Zero stands for the one from before the last upgrade or edit.
type rollbackTarget struct {
	Checkpoint uint64 `json:"checkpoint,string"`
}

const wantedCheckpoint = "a checkpoint's number, as a string"

type rollbackPreview struct {
	rollbackTarget
	Text string `json:"text"`
}

func (s *server) previewRollback(r *http.Request) (*rollbackPreview, error) {
	target, err := decode[rollbackTarget](r, wantedCheckpoint)
	if err != nil {
		return nil, err
	}
	preview, err := s.Cluster.PreviewRollback(r.Context(), r.PathValue("job"), target.Checkpoint)
	if err != nil {
		return nil, err
	}
	return &rollbackPreview{rollbackTarget{preview.Checkpoint.Barrier.Checkpoint}, describe.Rollback(r.PathValue("job"), preview)}, nil
}

func (s *server) rollback(r *http.Request) (rollbackTarget, error) {
	target, err := decode[rollbackTarget](r, wantedCheckpoint)
	if err != nil {
		return target, err
	}
	return target, s.Cluster.Rollback(r.Context(), r.PathValue("job"), target.Checkpoint, 0)
}
