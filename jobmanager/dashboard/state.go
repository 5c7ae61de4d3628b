package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/snapshot"
)

// A page shows this much of one key. `weir state get` has no limit.
const (
	maxEntries    = 200
	maxValueRunes = 4000
)

// readState calls use with the job's last checkpoint, and again if that is replaced meanwhile.
func (s *server) readState(r *http.Request, use func(*snapshot.Reader) error) error {
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
	case <-r.Context().Done():
		return r.Context().Err()
	}
	locate := func(ctx context.Context) (storage.Storage, *weirpb.File, error) {
		return s.Cluster.LastCheckpoint(ctx, r.PathValue("job"))
	}
	reader, err := snapshot.OpenLatest(r.Context(), locate, s.Scratch, use)
	if err != nil {
		return err
	}
	return reader.Close()
}

func (s *server) stateSizes(r *http.Request) (summary snapshot.Summary, err error) {
	err = s.readState(r, func(reader *snapshot.Reader) (err error) {
		summary, err = reader.Summarize(r.Context())
		return err
	})
	return summary, err
}

type found struct {
	Checkpoint uint64      `json:"checkpoint"`
	Taken      time.Time   `json:"taken"`
	Entries    []entryView `json:"entries"`
	More       bool        `json:"more"`
}

// entryView holds JSON as text, since JavaScript would round a large integer.
type entryView struct {
	State   string `json:"state"`
	MapKey  string `json:"mapKey"`
	Index   *int   `json:"index"`
	Value   string `json:"value"`
	Expires string `json:"expires"`
}

// lookup takes the key in the body, which keeps it out of a proxy's log.
func (s *server) lookup(r *http.Request) (result found, err error) {
	request, err := decode[struct{ Key string }](r, "a key of at most 64 KiB")
	if err != nil {
		return result, err
	}
	err = s.readState(r, func(reader *snapshot.Reader) error {
		result = found{Entries: []entryView{}}
		result.Checkpoint, result.Taken = reader.Checkpoint()
		for e, err := range reader.Lookup(r.Context(), "", request.Key) {
			result.More = len(result.Entries) == maxEntries
			if err != nil || result.More {
				return err
			}
			result.Entries = append(result.Entries, entryView{e.State, clip(e.MapKey), e.Index, clip(e.Value), e.Expires})
		}
		return nil
	})
	return result, err
}

func clip(value json.RawMessage) string {
	text := fmt.Sprintf("%.*s", maxValueRunes, []byte(value))
	if len(text) < len(value) {
		return text + "…"
	}
	return text
}
