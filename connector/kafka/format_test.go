package kafka_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/stream"
)

func TestJSON(t *testing.T) {
	type payment struct{ Payer string }
	decode := kafka.JSON[payment]().Decode
	for _, value := range []string{`{"payer":"é"}`, "\uFEFF{\"Payer\": \"é\", \"other\": 1}\r\n"} {
		if got, err := decode(&kgo.Record{Value: []byte(value)}); err != nil || got.Payer != "é" {
			t.Errorf("%q gave %v, %v", value, got, err)
		}
	}
	for value, phrase := range map[string]string{
		"": "unexpected end", " null": "null", "{\"payer\":\"\xe9\"}": "not UTF-8", `{"payer":1}`: `"payer": 1 is not a string`, "{}{}": "after top-level",
	} {
		_, err := decode(&kgo.Record{Value: []byte(value)})
		says(t, err, phrase)
	}
	_, err := decode(&kgo.Record{})
	says(t, err, "tombstone")
}

func TestProto(t *testing.T) {
	format := kafka.Proto[*wrapperspb.StringValue]()
	for _, value := range []string{"a", ""} {
		var record kgo.Record
		if err := format.Encode(wrapperspb.String(value), &record); err != nil {
			t.Fatal(err)
		}
		if got, err := format.Decode(&record); err != nil || got.Value != value {
			t.Errorf("%q came back as %v, %v", value, got, err)
		}
	}
	_, err := format.Decode(&kgo.Record{Value: []byte{0xff}})
	says(t, err, "proto")
	_, err = format.Decode(&kgo.Record{})
	says(t, err, "tombstone")
}

func TestMessagesKeepKeysHeadersTimesAndTombstones(t *testing.T) {
	type message = kafka.Message[[]byte]
	for name, sink := range map[string]func(kafka.Output, kafka.Format[message]) stream.Sink[message]{
		"exactly once": kafka.Sink[message], "at least once": kafka.AtLeastOnceSink[message],
	} {
		t.Run(name, func(t *testing.T) {
			r := anyCluster(t)
			in, out, then := r.Topic(1), r.Topic(1), time.Now().Add(-time.Minute)
			r.Produce(in,
				&kgo.Record{Key: []byte("k"), Value: []byte("v"), Timestamp: then, Headers: []kafka.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}}},
				&kgo.Record{Key: []byte("tombstone")},
				&kgo.Record{Key: []byte{}, Value: []byte{}},
				&kgo.Record{Value: []byte("no key")})
			r.start(1, func(job *stream.Job) {
				format := kafka.Messages(kafka.Bytes())
				stream.Read(job, "in", kafka.Source(r.bounded(in), format)).Write("out", sink(r.output(out), format))
			})
			r.finish()
			r.holds(out, "v", "", "", "no key")
			show := func(topic string) (shown []string) {
				for _, record := range r.Read(topic) {
					shown = append(shown, fmt.Sprintf("%#v %#v %#v %v", record.Key, record.Value, record.Headers, record.Timestamp))
				}
				return shown
			}
			same(t, show(out), show(in)...)
		})
	}
}

func TestMessageSaysWhereItWasFound(t *testing.T) {
	m, err := kafka.Messages(kafka.JSON[int]()).Decode(&kgo.Record{Topic: "t", Partition: 1, Offset: 2})
	if err != nil || !m.Tombstone || m.Topic != "t" || m.Partition != 1 || m.Offset != 2 {
		t.Fatalf("got %+v, %v", m, err)
	}
}
