package snapshot

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state/entries"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func schema[T any]() string           { return must(codec.For[T]()).Schema().String() }
func keySchema[K comparable]() string { return must(codec.KeyFor[K]()).Schema().String() }
func value[T any](v T) []byte         { return must(must(codec.For[T]()).Append(nil, &v)) }
func key[K comparable](k K) []byte    { return must(codec.KeyFor[K]()).Append(nil, k) }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

type cart struct {
	Owner string
	Cents int32
}

const second = int64(time.Second / time.Microsecond)

func shopPlan() *weirpb.Plan {
	return &weirpb.Plan{
		Name: "shop",
		Operators: []*weirpb.Operator{
			{Id: "orders", Kind: "Read", States: []*weirpb.State{{Name: "splits", Kind: weirpb.State_SPLITS, ValueSchema: schema[int64]()}}},
			{Id: "users", Kind: "Process", KeySchema: keySchema[string](), States: []*weirpb.State{
				{Name: "cart", Kind: weirpb.State_VALUE, ValueSchema: schema[cart](), TtlMicros: 60 * second},
				{Name: "log", Kind: weirpb.State_LIST, ValueSchema: schema[string]()},
				{Name: "stock", Kind: weirpb.State_MAP, MapKeySchema: keySchema[int](), ValueSchema: schema[float64]()},
				{Name: "remind", Kind: weirpb.State_EVENT_TIMER},
				{Name: "rules", Kind: weirpb.State_BROADCAST, MapKeySchema: keySchema[int](), ValueSchema: schema[bool]()},
				{Name: "sketch", Kind: weirpb.State_RAW_KEYED},
				{Name: "buffer", Kind: weirpb.State_OPERATOR_LIST, ValueSchema: schema[string]()},
			}},
			{Id: "out", Kind: "Write"},
		},
		Edges: []*weirpb.Edge{{From: "orders", To: "users", Routing: weirpb.Edge_KEYED}, {From: "users", To: "out", Routing: weirpb.Edge_FORWARD}},
	}
}

func put(state, user string, sub, value []byte) entries.Entry {
	address := entries.Address{State: []byte(state), Group: keygroup.Of([]byte(user)), Key: []byte(user), Sub: sub}
	return entries.Entry{Key: address.Append(nil), Value: value, Expires: entries.Never}
}

func with(e entries.Entry, op entries.Op, expires int64) entries.Entry {
	e.Op, e.Expires = op, expires
	return e
}

func position(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// shopChain is a full copy and then changes, taken when the wall clock showed 100 s.
func shopChain() [][]entries.Entry {
	return [][]entries.Entry{{
		put("cart", "ann", nil, value(cart{"Ann", 1})),
		put("cart", "bob", nil, value(cart{"Bob", 900})),
		put("cart", "gone", nil, value(cart{})),
		with(put("cart", "stale", nil, value(cart{})), entries.Put, 100*second),
		put("log", "ann", position(1), value("cleared")),
		put("log", "bob", position(2), value("hello")),
		put("stock", "ann", key(-1), value(0.5)),
		put("stock", "ann", key(7), value(2.0)),
		put("remind", "bob", nil, value(90*second)),
	}, {
		with(put("cart", "ann", nil, value(cart{"Ann", 250})), entries.Put, 160*second),
		with(put("cart", "gone", nil, nil), entries.Delete, 0),
		with(put("log", "ann", nil, nil), entries.Clear, 0),
		put("log", "ann", position(5), value("in")),
		put("log", "ann", position(9), value("out")),
	}}
}

// shopEntries is what shopChain and the operator states hold, sorted as text.
var shopEntries = []string{
	`{"state":"orders/splits","key":"a.txt","index":0,"value":512,"finished":true,"latest":"1970-01-01T00:01:20Z"}`,
	`{"state":"orders/splits","key":"a.txt","index":1,"value":0}`,
	`{"state":"users/buffer","index":0,"subtask":0,"value":"held"}`,
	`{"state":"users/cart","key":"ann","value":{"Owner":"Ann","Cents":250},"expires":"1970-01-01T00:02:40Z"}`,
	`{"state":"users/cart","key":"bob","value":{"Owner":"Bob","Cents":900}}`,
	`{"state":"users/log","key":"ann","index":0,"value":"in"}`,
	`{"state":"users/log","key":"ann","index":1,"value":"out"}`,
	`{"state":"users/log","key":"bob","index":0,"value":"hello"}`,
	`{"state":"users/remind","key":"bob","value":"1970-01-01T00:01:30Z"}`,
	`{"state":"users/rules","key":7,"value":true}`,
	`{"state":"users/sketch","key":"ann","value":"AQI="}`,
	`{"state":"users/stock","key":"ann","map_key":-1,"value":0.5}`,
	`{"state":"users/stock","key":"ann","map_key":7,"value":2}`,
}

// A fixture is a checkpoint that a test can change before it is sealed.
type fixture struct {
	testing.TB
	storage  storage.Storage
	manifest *weirpb.Manifest
	parts    []*weirpb.Part
}

func shop(t testing.TB, parallelism int, chain [][]entries.Entry) *fixture {
	f := &fixture{TB: t, storage: storage.Memory(), manifest: &weirpb.Manifest{
		Job: "shop", Run: "run", Barrier: &weirpb.Barrier{Checkpoint: 7}, Parallelism: uint32(parallelism),
		Plan: shopPlan(), Taken: timestamppb.New(time.Unix(100, 0)),
	}}
	for subtask := range parallelism {
		f.parts = append(f.parts, &weirpb.Part{Subtask: uint32(subtask), Operators: []*weirpb.OperatorSnapshot{
			{Operator: "orders"}, {Operator: "users", Keyed: f.keyed(keygroup.RangeOf(subtask, parallelism), chain)}, {Operator: "out"},
		}})
	}
	type items = []*weirpb.OperatorState_Item
	first := f.parts[0].Operators
	first[0].States = []*weirpb.OperatorState{{Name: "splits", Items: items{
		{Key: []byte("a.txt"), Index: 1, Value: value(0)}, {Key: []byte("a.txt"), Value: value(512), Finished: true, Latest: new(80 * second)},
	}}}
	first[1].States = []*weirpb.OperatorState{
		{Name: "rules", Items: items{{Key: key(7), Value: value(true)}}},
		{Name: "sketch", Items: items{{Key: key("ann"), Value: []byte{1, 2}}}},
		{Name: "buffer", Items: items{{Value: value("held")}}},
	}
	staged := must(checkpoint.WriteObject(t.Context(), f.storage, "chk-7-1/staged", []byte("output")))
	first[2].Commits = []*weirpb.Commit{{Checkpoint: 7, Files: []*weirpb.File{staged}}}
	return f
}

func (f *fixture) keyed(owned keygroup.Range, chain [][]entries.Entry) *weirpb.KeyedSnapshot {
	groups := &weirpb.KeyGroups{Start: uint32(owned.Start), End: uint32(owned.End)}
	keyed := &weirpb.KeyedSnapshot{
		Groups: groups, Format: weirpb.KeyedSnapshot_ENTRIES, NextPosition: 10, WallMicros: 100 * second,
		Watermarks: []*weirpb.KeyedSnapshot_Watermark{{Groups: groups, Micros: 70*second + int64(owned.Start)}},
	}
	for i, file := range chain {
		var buf bytes.Buffer
		w := entries.NewWriter(&buf)
		slices.SortFunc(file, func(a, b entries.Entry) int { return bytes.Compare(a.Key, b.Key) })
		for _, e := range file {
			if address, _ := entries.ParseAddress(e.Key); owned.Contains(address.Group) {
				must(0, w.Write(&e))
			}
		}
		must(0, w.Finish())
		name := checkpoint.FileName(uint64(6+i), 1, fmt.Sprint("entries-", owned.Start))
		keyed.Files = append(keyed.Files, must(checkpoint.WriteObject(f.Context(), f.storage, name, buf.Bytes())))
	}
	return keyed
}

// seal writes the parts, the manifest and the mark.
func (f *fixture) seal() *weirpb.File {
	f.manifest.Parts = nil
	for i, part := range f.parts {
		f.manifest.Parts = append(f.manifest.Parts, must(checkpoint.WritePart(f.Context(), f.storage, fmt.Sprint("chk-7-1/part-", i), part)))
	}
	manifest := must(checkpoint.WriteManifest(f.Context(), f.storage, "chk-7-1/manifest", f.manifest))
	must(0, checkpoint.MarkCompleted(f.Context(), f.storage, manifest))
	return manifest
}

func (f *fixture) open() *Reader { return open(f.TB, f.storage, f.seal()) }

func open(t testing.TB, s storage.Storage, manifest *weirpb.File) *Reader {
	t.Helper()
	r, err := Open(t.Context(), s, manifest, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func contents(t testing.TB, s storage.Storage, name string) []byte {
	r := must(s.Get(t.Context(), name))
	defer r.Close()
	return must(io.ReadAll(r))
}

// lines returns each value as JSON, up to the first error.
func lines[T any](values iter.Seq2[T, error]) (all []string, err error) {
	for v, err := range values {
		if err != nil {
			return all, err
		}
		all = append(all, string(must(json.Marshal(v))))
	}
	return all, nil
}

// wantLines compares in any order.
func wantLines[T any](t *testing.T, values iter.Seq2[T, error], want ...string) {
	t.Helper()
	got, err := lines(values)
	slices.Sort(got)
	if err != nil || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got %v and\n%s\nwant\n%s", err, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
