package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/e2e/cluster"
)

// The harness writes and reads Avro with a library, and not with the code that it measures. flink/AvroOrders.java follows these schemas.
const (
	orderSchema = `{"type": "record", "name": "Order", "fields": [
		{"name": "order_id", "type": "string"}, {"name": "customer_id", "type": "string"},
		{"name": "placed_at", "type": {"type": "long", "logicalType": "timestamp-millis"}}, {"name": "currency", "type": "string"},
		{"name": "address", "type": {"type": "record", "name": "Address", "fields": [{"name": "street", "type": "string"},
			{"name": "city", "type": "string"}, {"name": "zip", "type": "string"}, {"name": "country", "type": "string"}]}},
		{"name": "items", "type": {"type": "array", "items": {"type": "record", "name": "Item", "fields": [
			{"name": "sku", "type": "string"}, {"name": "quantity", "type": "int"}, {"name": "cents", "type": "long"}]}}},
		{"name": "coupon", "type": ["null", "string"]}, {"name": "channel", "type": "string"}]}`
	receiptSchema = `{"type": "record", "name": "Receipt", "fields": [
		{"name": "order_id", "type": "string"}, {"name": "customer_id", "type": "string"},
		{"name": "placed_at", "type": {"type": "long", "logicalType": "timestamp-millis"}}, {"name": "cents", "type": "long"},
		{"name": "coupon", "type": ["null", "string"]}, {"name": "orders", "type": "long"}, {"name": "spent", "type": "long"},
		{"name": "previous_order", "type": "string"}, {"name": "moved", "type": "boolean"}]}`
)

type avroReceipt struct {
	Order    string    `avro:"order_id" json:"order_id"`
	Customer string    `avro:"customer_id" json:"customer_id"`
	Placed   time.Time `avro:"placed_at" json:"placed_at"`
	Cents    int64     `avro:"cents" json:"cents"`
	Coupon   *string   `avro:"coupon" json:"coupon"`
	Orders   int64     `avro:"orders" json:"orders"`
	Spent    int64     `avro:"spent" json:"spent"`
	Previous string    `avro:"previous_order" json:"previous_order"`
	Moved    bool      `avro:"moved" json:"moved"`
}

// avro returns a topic with orders in Avro, an empty topic for their receipts, and a registry with a schema for each.
func (in *inputs) avro(t cluster.T, l load) ends {
	if in.registry == nil {
		in.registry = srfake.New()
		in.command.Cleanup(in.registry.Close)
	}
	register := func(topic, schema string) (prefix []byte) {
		id, _, err := in.registry.RegisterSchema(topic+"-value", sr.Schema{Schema: schema})
		check(t, err)
		return binary.BigEndian.AppendUint32([]byte{0}, uint32(id))
	}
	e, output := in.topicsFor(t, "avro", func(topic string) iter.Seq[[]byte] { return avroOrders(t, l, register(topic, orderSchema)) })
	e.args = append(e.args, "--format", "avro", "--registry", in.registry.URL())
	e.output = receiptsAsJSON(t, e.output, register(output, receiptSchema))
	return e
}

func avroOrders(t cluster.T, l load, prefix []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		schema := avro.MustParse(orderSchema)
		for i := range l.records {
			message, err := schema.AppendEncode(slices.Clone(prefix), expected.Pipelines[l.workload].Record(i, l.keys))
			check(t, err)
			if !yield(message) {
				return
			}
		}
	}
}

func receiptsAsJSON(t cluster.T, messages iter.Seq[[]byte], prefix []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		schema := avro.MustParse(receiptSchema)
		for message := range messages {
			var r avroReceipt
			body, prefixed := bytes.CutPrefix(message, prefix)
			if rest, err := schema.Decode(body, &r); err != nil || !prefixed || len(rest) > 0 {
				t.Fatalf("wrong answer: %q is no receipt: %v", message, err)
			}
			line, err := json.Marshal(&r)
			check(t, err)
			if !yield(line) {
				return
			}
		}
	}
}
