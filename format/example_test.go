package format_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/stream"
)

type Order struct {
	Placed time.Time `json:"placed"`
	Items  []struct {
		Quantity int `json:"quantity"`
	} `json:"items"`
}

func ExampleJSON() {
	decode, err := format.JSON[Order](format.EpochUnit(time.Millisecond)).NewDecoder()
	if err != nil {
		panic(err)
	}
	var good, bad Order
	fmt.Println(decode([]byte(`{"placed":1773477000250,"items":[{"quantity":2.0}]}`), &good), good)
	fmt.Println(decode([]byte(`{"items":[{"quantity":null}]}`), &bad))
	// Output:
	// <nil> {2026-03-14 08:30:00.25 +0000 UTC [{2}]}
	// "items[0].quantity": null would be read as zero: make the field a pointer
}

// This format reads JSON that follows a signature. It needs a secret, so each subtask makes its own.
func ExampleFormat() {
	signed := func(s *stream.Subtask) format.Format[Order] {
		var key string
		s.OnOpen(func(context.Context) (err error) {
			key, err = stream.Secret("orders-key").Read(s)
			return err
		})
		return format.Format[Order]{NewDecoder: func() (format.Decoder[Order], error) {
			decode, err := format.JSON[Order]().NewDecoder()
			mac := hmac.New(sha256.New, []byte(key))
			return func(message []byte, order *Order) error {
				cut := min(len(message), sha256.Size)
				mac.Reset()
				mac.Write(message[cut:])
				if !hmac.Equal(mac.Sum(nil), message[:cut]) {
					return errors.New("its signature is wrong")
				}
				return decode(message[cut:], order)
			}, err
		}}
	}
	in := kafka.Input{Cluster: kafka.Cluster{Brokers: []string{"kafka:9092"}}, Topics: []string{"orders"}}
	stream.Main("orders", func(job *stream.Job) {
		orders := stream.Read(job, "orders", func(s *stream.Subtask) stream.Reader[Order, kafka.Position] {
			return kafka.Source(in, kafka.Values(signed(s)))(s)
		})
		orders.Write("checked", kafka.Sink(kafka.Output{Cluster: in.Cluster, Topic: "checked"}, kafka.JSON[Order]()))
	})
}
