package stream_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weirstream/weir/stream"
)

// A batch and its marker go into one transaction, the marker first.
func ExampleStaged() {
	var db *sql.DB // from sql.Open
	write := func(ctx context.Context, m stream.Marker, notes []string) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		err = tx.QueryRowContext(ctx, `insert into markers as last values ($1, $2, $3, $4, $5)
			on conflict (run, sink, subtask) do update set checkpoint = $4, chunk = $5
			where (last.checkpoint, last.chunk) < ($4, $5) returning true`,
			m.Run, m.Sink, m.Subtask, m.Checkpoint, m.Chunk).Scan(new(bool))
		if errors.Is(err, sql.ErrNoRows) {
			return nil // The batch is there already.
		}
		for i := 0; i < len(notes) && err == nil; i++ {
			_, err = tx.ExecContext(ctx, "insert into notes values ($1)", notes[i])
		}
		if err != nil {
			return err
		}
		return tx.Commit()
	}
	sink := stream.Staged(func(*stream.Subtask) stream.BatchWriter[string] {
		return func(ctx context.Context, m stream.Marker, notes []string) error {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return stream.Retryable(write(ctx, m, notes))
		}
	})
	var notes stream.Stream[string] // from stream.Read
	notes.Write("notes", sink)
}

// A sink that writes at once, and so at least once, with a token from the secrets folder.
func ExampleSecret() {
	alert := func(s *stream.Subtask) func(string) error {
		var token string
		s.OnOpen(func(context.Context) (err error) {
			token, err = stream.Secret("pager").Read(s)
			return err
		})
		client := &http.Client{Timeout: 10 * time.Second}
		post := func(ctx context.Context, text io.Reader) error {
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://pager.example.com/alerts", text)
			if err != nil {
				return err
			}
			request.Header.Set("Authorization", "Bearer "+token)
			response, err := client.Do(request)
			if err != nil {
				return stream.Retryable(err)
			}
			defer response.Body.Close()
			err = fmt.Errorf("the pager answered %s", response.Status)
			if response.StatusCode >= 500 {
				return stream.Retryable(err)
			} else if response.StatusCode >= 300 {
				return err
			}
			return nil
		}
		return func(text string) error {
			return s.Retry(s.Context(), "send an alert", func(ctx context.Context) error { return post(ctx, strings.NewReader(text)) })
		}
	}
	var alerts stream.Stream[string] // from stream.Process
	alerts.Write("pager", alert)
}

// jsonList reads a number from each of its texts. Its position is the index of the next.
type jsonList []string

func (jsonList) List(_ context.Context, listing *stream.Listing[int]) error {
	listing.Add(stream.Split[int]{Name: "list"})
	return nil
}

func (texts jsonList) Read(_ context.Context, split stream.Split[int], out *stream.Output[float64, int]) (err error) {
	for i := split.Position; i < len(texts) && err == nil; i++ {
		var number float64
		if bad := json.Unmarshal([]byte(texts[i]), &number); bad != nil {
			err = out.Reject(stream.Reject{Position: fmt.Sprint("list:", i), Reason: bad.Error(), Data: []byte(texts[i])}, i+1)
		} else {
			err = out.Emit(number, i+1)
		}
	}
	return err
}

// A source gives up what it cannot decode, and the job says where that goes.
func ExampleRejectsTo() {
	var numbersSink stream.Sink[float64] // any sinks
	var rejectsSink stream.Sink[stream.Reject]
	source := func(*stream.Subtask) stream.Reader[float64, int] { return jsonList{"1", "two", "3"} }
	stream.Main("numbers", func(job *stream.Job) {
		rejects := stream.NewSide[stream.Reject](job)
		stream.Read(job, "numbers", source, stream.RejectsTo(rejects)).Write("out", numbersSink)
		rejects.Stream().Write("rejects", rejectsSink)
	})
}
