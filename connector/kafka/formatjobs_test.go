package kafka_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/stream"
)

// sample is a message, and either the JSON of its record or a part of why it is rejected.
type sample struct{ message, record, reason string }

// readsSamples runs a source whose input is the samples' messages, in order.
func readsSamples[T, P any](r *rig, source stream.Source[T, P], samples []sample) {
	var records seen[T]
	var rejects seen[stream.Reject]
	r.start(1, func(job *stream.Job) {
		bad := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", source, stream.RejectsTo(bad)).Write("out", records.sink)
		bad.Stream().Write("bad", rejects.sink)
	})
	r.finish()
	var got, want []string
	for _, record := range records.all() {
		text, err := json.Marshal(record)
		r.check(err)
		got = append(got, string(text))
	}
	for _, s := range samples {
		if s.reason == "" {
			want = append(want, s.record)
		} else if !slices.ContainsFunc(rejects.all(), func(reject stream.Reject) bool {
			return string(reject.Data) == s.message && strings.Contains(reject.Reason, s.reason)
		}) {
			r.Errorf("%s is not rejected with %q: the rejects are %q", s.message, s.reason, rejects.all())
		}
	}
	same(r, got, want...)
}

// readsAlike reads the samples from a topic, and from a file that has them as lines below its head.
func readsAlike[T any](t *testing.T, values kafka.Format[T], source func(path string) stream.Source[T, file.Position], head string, samples []sample) {
	var messages []string
	for _, s := range samples {
		messages = append(messages, s.message)
	}
	t.Run("topic", func(t *testing.T) {
		r := anyCluster(t)
		readsSamples(r, kafka.Source(r.bounded(r.filled(1, messages...)), values), samples)
	})
	t.Run("file", func(t *testing.T) {
		r, path := fakeCluster(t), filepath.Join(t.TempDir(), "input")
		r.check(os.WriteFile(path, []byte(head+strings.Join(messages, "\n")), 0o600))
		readsSamples(r, source(path), samples)
	})
}

func TestJSONIsReadAlikeFromFilesAndTopics(t *testing.T) {
	type order struct {
		ID    int                      `json:"t,omitzero"`
		At    time.Time                `json:"at,omitzero"`
		Items []struct{ Quantity int } `json:"items,omitzero"`
	}
	const layout = "02.01.06 15:04:05 MST"
	readsAlike(t, kafka.JSON[order](format.TimeLayout(layout), format.EpochUnit(time.Millisecond)), func(path string) stream.Source[order, file.Position] {
		return file.JSON[order](path, file.TimeLayout(layout), file.EpochUnit(time.Millisecond))
	}, "", []sample{
		{message: `{"schema":{},"payload":{"t":1}}`, reason: `shares no name`},
		{message: `{"items":[{"quantity":null}]}`, reason: `"items[0].quantity": null would be read as zero`},
		{message: `{"t":501,"T":1773477000000}`, record: `{"t":501}`},
		{message: `{"t":1.0,"at":"2026-03-14 08:30:00.25"}`, record: `{"t":1,"at":"2026-03-14T08:30:00.25Z"}`},
		{message: `{"t":2,"at":1773477000250}`, record: `{"t":2,"at":"2026-03-14T08:30:00.25Z"}`},
		{message: `{"at":"14.03.26 09:00:00 PST"}`, reason: "TimeZone"},
		{message: `{"at":"14.03.26 09:00:00 JST"}`, record: `{"at":"2026-03-14T09:00:00+09:00"}`},
		{message: `{"at":"Sat, 14 Mar 2026 08:30:00 GMT"}`, record: `{"at":"2026-03-14T08:30:00Z"}`},
	})
}

func TestCSVIsReadAlikeFromFilesAndTopics(t *testing.T) {
	type row struct {
		Name   string
		Amount float64
		At     *time.Time `json:",omitempty"`
	}
	source := func(path string) stream.Source[row, file.Position] { return file.CSV[row](path) }
	readsAlike(t, kafka.CSV[row](format.Separator('\t'), format.Columns("at", "name", "amount")), source, "at\tname\tamount\n", []sample{
		{message: "Sat, 14 Mar 2026 08:30:00 GMT\ta\t1.999E+01", record: `{"Name":"a","Amount":19.99,"At":"2026-03-14T08:30:00Z"}`},
		{message: "\t\"b\r\nc\"\t1", record: `{"Name":"b\r\nc","Amount":1}`},
		{message: "\t\"Big screen\t2", reason: "quote is opened"},
		{message: "\tbetween\t3", record: `{"Name":"between","Amount":3}`},
		{message: "\tscreen 27\"\t4", record: `{"Name":"screen 27\"","Amount":4}`},
		{message: "2026-03-14 09:00:00 PST\td\t5", reason: "TimeZone"},
	})
}

func TestAFormatThatIsDownIsAskedAgain(t *testing.T) {
	var decodes, encodes atomic.Bool
	errDown := stream.Retryable(errors.New("the registry is down"))
	moody := kafka.Format[string]{
		Decode: func(record *kgo.Record) (string, error) {
			switch value := string(record.Value); {
			case value != "a" && !decodes.Load():
				return "", errDown
			case value == "bad":
				return "", errors.New("it has no schema")
			default:
				return value, nil
			}
		},
		Encode: func(value string, record *kgo.Record) error {
			if value == "c" && !encodes.Load() {
				return errDown
			}
			record.Value = []byte(value)
			return nil
		},
	}
	r := anyCluster(t)
	in, out := r.filled(1, "a", "b", "bad", "c"), r.Topic(1)
	var rejects seen[stream.Reject]
	r.start(1, func(job *stream.Job) {
		bad := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", kafka.Source(r.bounded(in), moody), stream.RejectsTo(bad)).Write("out", kafka.Sink(r.output(out), moody))
		bad.Stream().Write("bad", rejects.sink)
	})
	r.untilTrouble("decode topic " + in + " partition 0 offset 1")
	decodes.Store(true)
	r.untilTrouble("encode a record for topic " + out)
	encodes.Store(true)
	r.finish()
	r.holds(out, "a", "b", "c")
	if got := rejects.all(); len(got) != 1 || string(got[0].Data) != "bad" {
		t.Errorf("got the rejects %q, and want only the bad record", got)
	}
}

func TestAMistakeInAFormatFailsTheJobAndRejectsNothing(t *testing.T) {
	r := anyCluster(t)
	in := r.filled(1, "1")
	r.start(1, func(job *stream.Job) {
		bad := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", kafka.Source(r.bounded(in), kafka.JSON[int](format.EpochUnit(time.Hour))), stream.RejectsTo(bad)).Write("out", new(seen[int]).sink)
		bad.Stream().Write("bad", new(seen[stream.Reject]).sink)
	})
	r.fails("the unit of epoch numbers")
}
