package stream_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

// run stands for stream.Main in the examples, since Main ends the process.
func run(build func(*stream.Job)) {
	job, err := jobtest.Compile("example", build)
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	options := local.Options{Dir: dir, Storage: storage.Memory(), Interval: time.Hour, Now: time.Now, Log: zap.NewNop()}
	if err := local.NewRun(options).Start(job, 1, weirpb.Backend_HEAP).Wait(); err != nil {
		fmt.Println(err)
	}
}

// from is a source of the given records.
func from[T any](records ...T) stream.Source[T, int] {
	return func(*stream.Subtask) stream.Reader[T, int] { return listReader[T](records) }
}

type listReader[T any] []T

func (listReader[T]) List(_ context.Context, listing *stream.Listing[int]) error {
	listing.Add(stream.Split[int]{Name: "list"})
	return nil
}

func (l listReader[T]) Read(_ context.Context, split stream.Split[int], out *stream.Output[T, int]) error {
	return out.EmitAll(l[split.Position:], func(i int) int { return split.Position + i + 1 })
}

// printed is a sink that prints each record.
func printed[T any](*stream.Subtask) func(T) error {
	return func(record T) error {
		_, err := fmt.Println(record)
		return err
	}
}
