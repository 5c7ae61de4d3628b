package stream_test

import (
	"context"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/stream"
)

// purchase is a stored type whose lines are of the type L, so that a change to L lies deep within it.
type purchase[L any] struct {
	ID    int
	Lines map[string][]*L
}

type (
	lineInCents         struct{ Count, Cents int }
	lineRenamed         struct{ Count, Total int }
	endlessSplit[P any] struct{}
)

func (endlessSplit[P]) List(_ context.Context, listing *stream.Listing[P]) error {
	listing.Add(stream.Split[P]{Name: "only", Endless: true})
	return nil
}

func (endlessSplit[P]) Read(ctx context.Context, _ stream.Split[P], _ *stream.Output[int, P]) error {
	<-ctx.Done()
	return ctx.Err()
}

// jobsThatStore returns a job for each kind of state, all of which store values of type T.
func jobsThatStore[T any]() map[string]func(*stream.Job) {
	read := func(job *stream.Job, id string) stream.Stream[T] {
		return stream.Read(job, id, newTopic[T](1).source).WithEventTime(func(T) time.Time { return time.Time{} })
	}
	keyed := func(job *stream.Job, id string) stream.Keyed[int, T] {
		return stream.KeyBy(read(job, id), func(T) int { return 0 })
	}
	declaring := func(declare func(*stream.Scope[int])) func(*stream.Job) {
		return func(job *stream.Job) {
			stream.Process(keyed(job, "in"), "op", func(s *stream.Scope[int], _ func(int)) func(T) error {
				declare(s)
				return func(T) error { return nil }
			}).Write("out", discard[int])
		}
	}
	first := func(a, _ T) T { return a }
	windows := func(w stream.Windows) func(*stream.Job) {
		return func(job *stream.Job) {
			stream.AggregateWindows(keyed(job, "in").Window(w).DropLate(), "op", first, first).Write("out", discard[stream.Window[int, T]])
		}
	}
	return map[string]func(*stream.Job){
		"value":         declaring(func(s *stream.Scope[int]) { stream.NewValue[T](s, "state") }),
		"list":          declaring(func(s *stream.Scope[int]) { stream.NewList[T](s, "state") }),
		"map":           declaring(func(s *stream.Scope[int]) { stream.NewMap[string, T](s, "state") }),
		"reducing":      declaring(func(s *stream.Scope[int]) { stream.NewReducing(s, "state", first) }),
		"operator list": declaring(func(s *stream.Scope[int]) { stream.NewOperatorList[T](s, "state") }),
		"union list":    declaring(func(s *stream.Scope[int]) { stream.NewUnionList[T](s, "state") }),
		"tumbling":      windows(stream.Tumbling(time.Minute)),
		"sliding":       windows(stream.Sliding(time.Hour, time.Minute)),
		"sessions":      windows(stream.Sessions(time.Minute)),
		"broadcast": func(job *stream.Job) {
			updates := stream.Broadcast(read(job, "updates"))
			declaring(func(s *stream.Scope[int]) {
				stream.NewTable(s, "state", updates, func(T, stream.TableWriter[int, T]) error { return nil })
			})(job)
		},
		"interval join": func(job *stream.Job) {
			stream.Join(keyed(job, "in"), keyed(job, "right")).DropLate().Within("op", 0, time.Minute).Write("out", discard[stream.Pair[T, T]])
		},
		"waiting calls": func(job *stream.Job) {
			stream.MapAsync(read(job, "in"), "op", waitFor[T](nil)).Write("out", discard[T])
		},
		"split positions": func(job *stream.Job) {
			stream.Read(job, "op", func(*stream.Subtask) stream.Reader[int, T] { return endlessSplit[T]{} }).Write("out", discard[int])
		},
	}
}

var dropFieldFlag = regexp.MustCompile(`--drop-field (\S+)`)

func TestALostFieldIsRefusedInEveryKindOfState(t *testing.T) {
	t.Parallel()
	next := jobsThatStore[purchase[lineRenamed]]()
	for kind, build := range jobsThatStore[purchase[lineInCents]]() {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t, time.Hour)
			r.start(1, build)
			r.checkpoint(weirpb.Barrier_STOP)

			r.start(1, next[kind])
			err := r.attempt.Checkpoint(weirpb.Barrier_STOP)
			mentions(t, err, `operator "op"`, "Lines.Cents", "was=Cents", "--drop-field op/")

			var drop plan.Drops
			for _, match := range dropFieldFlag.FindAllStringSubmatch(err.Error(), -1) {
				drop.Fields = append(drop.Fields, match[1])
			}
			r.run.Upgrade(drop)
			r.start(1, next[kind])
			r.checkpoint(weirpb.Barrier_STOP)
		})
	}
}

func TestRecordsInFlightKeepTheirFields(t *testing.T) {
	t.Parallel()
	type tagged struct {
		Count int
		Total int `weir:"was=Cents"`
	}
	// The sink is fast at first, so that much is queued when it turns slow.
	const records, turn = 200_000, 100_000
	var handled atomic.Int64
	r := newRig(t, time.Hour)
	in := newTopic[lineInCents](1)
	for i := range records {
		in.add(0, lineInCents{i, 7})
	}
	r.start(1, func(job *stream.Job) {
		stream.KeyBy(stream.Read(job, "in", in.source), func(l lineInCents) int { return l.Count }).Write("out", func(*stream.Subtask) func(lineInCents) error {
			return func(line lineInCents) error {
				if line.Count >= turn {
					handled.Add(1)
					time.Sleep(50 * time.Millisecond)
				}
				return nil
			}
		})
	})
	r.until("the sink is slow", func() bool { return handled.Load() > 4 })
	r.checkpoint(weirpb.Barrier_PERIODIC)
	saved := r.inFlight()
	if saved == 0 {
		t.Fatal("the checkpoint overtook no record")
	}

	r.start(1, func(job *stream.Job) {
		stream.KeyBy(stream.Read(job, "in", newTopic[lineRenamed](1).source), func(l lineRenamed) int { return l.Count }).Write("out", discard[lineRenamed])
	})
	mentions(t, r.attempt.Checkpoint(weirpb.Barrier_STOP), "records in flight", "--drop-field out/@input1/Cents")

	out, rest := &book[tagged]{}, newTopic[tagged](1)
	for i := range records {
		rest.add(0, tagged{i, 7})
	}
	rest.close()
	r.start(1, func(job *stream.Job) {
		stream.KeyBy(stream.Read(job, "in", rest.source), func(l tagged) int { return l.Count }).Write("out", out.sink())
	})
	r.finish()
	written := out.all()
	if len(written) < saved {
		t.Fatalf("%d records were in flight, and %d are written", saved, len(written))
	}
	for _, line := range written {
		if line.Total != 7 {
			t.Fatalf("%+v is written", line)
		}
	}
}

// committing is a job whose sink adds the same data to every checkpoint.
func committing[C any](data C, commit func(context.Context, C) error) func(*stream.Job) {
	return func(job *stream.Job) {
		stream.Read(job, "in", newTopic[int](1).source).Write("out", func(s *stream.Subtask) func(int) error {
			commits := stream.NewCommits(s, commit)
			s.OnCheckpoint(func(c stream.Checkpoint) error { return commits.Add(c, data) })
			return discard[int](s)
		})
	}
}

func TestPendingCommitsKeepTheirFields(t *testing.T) {
	t.Parallel()
	r, outage := newRig(t, time.Hour), stallFrom(1)
	r.start(1, committing(lineInCents{1, 7}, func(ctx context.Context, _ lineInCents) error { return outage.hook(ctx) }))
	r.until("the commit begins", outage.reached)

	r.start(1, committing(lineRenamed{1, 7}, func(_ context.Context, data lineRenamed) error {
		t.Errorf("%+v is committed", data)
		return nil
	}))
	mentions(t, r.attempt.Checkpoint(weirpb.Barrier_STOP), "may not be committed", "--drop-field out/@commits/Cents")
}
