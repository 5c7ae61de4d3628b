package protobuf_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/format/protobuf"
	"github.com/weirstream/weir/format/schema"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func says(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("want %q in the error, got: %v", phrase, err)
		}
	}
}

func file(text string) *schema.Schema { return &schema.Schema{Text: `syntax = "proto3"; ` + text} }

func TestOwnSchemaHasItsImports(t *testing.T) {
	f := protobuf.Format[*weirpb.RollbackResponse_Split]()
	own, want := must(f.Own()), &weirpb.RollbackResponse_Split{Name: "a"}
	var got *weirpb.RollbackResponse_Split
	err := must(f.NewDecoder(own))(must(must(f.NewEncoder(own))(nil, &want)), &got)
	if err != nil || !proto.Equal(got, want) || len(own.References) == 0 {
		t.Errorf("got %v, %v, with %d references", got, err, len(own.References))
	}
}

func TestAMessageStartsWithThePlaceOfItsType(t *testing.T) {
	const duration = `message Duration { int64 seconds = 1; int32 nanos = 2; }`
	f, want := protobuf.Format[*durationpb.Duration](), &durationpb.Duration{Seconds: 7}
	for text, message := range map[string]string{duration: "\x00\x08\x07", `package p; message A {} message B {} ` + duration: "\x02\x04\x08\x07"} {
		var got *durationpb.Duration
		decode := must(f.NewDecoder(file(text)))
		if written := must(must(f.NewEncoder(file(text)))(nil, &want)); string(written) != message || decode(written, &got) != nil || !proto.Equal(got, want) {
			t.Errorf("wrote %q and read %v, by %s", written, got, text)
		}
		says(t, decode([]byte("\x02\x02\x08\x07"), &got), "another of the schema's types")
	}
	if err := must(f.NewDecoder(file(duration)))([]byte("\x02\x00\x08\x07"), new(*durationpb.Duration)); err != nil {
		t.Error(err)
	}
	nested := file(`message A {} message DescriptorProto { map<int32, int32> m = 1; message ReservedRange { int32 start = 1; int32 end = 2; } }`)
	encode := must(protobuf.Format[*descriptorpb.DescriptorProto_ReservedRange]().NewEncoder(nested))
	if got := must(encode(nil, new(&descriptorpb.DescriptorProto_ReservedRange{}))); string(got) != "\x04\x02\x00" {
		t.Errorf("a nested type is at %q", got)
	}
}

func TestASchemaMayBeADescriptorInBase64(t *testing.T) {
	descriptor := protodesc.ToFileDescriptorProto(durationpb.File_google_protobuf_duration_proto)
	for _, field := range descriptor.MessageType[0].Field {
		field.JsonName = nil // Python leaves those out.
	}
	s := &schema.Schema{Text: base64.StdEncoding.EncodeToString(must(proto.Marshal(descriptor)))}
	var got *durationpb.Duration
	if err := must(protobuf.Format[*durationpb.Duration]().NewDecoder(s))([]byte("\x00\x08\x07"), &got); err != nil || got.Seconds != 7 {
		t.Error(got, err)
	}
}

func TestEveryMisfitIsNamed(t *testing.T) {
	f := protobuf.Format[*durationpb.Duration]()
	_, err := f.NewDecoder(file(`message Duration { string seconds = 1; int64 nanos = 2; }`))
	says(t, err, "field seconds: it is written as string", "field nanos: it is written as int64, and would be read as int32")
	_, err = f.NewEncoder(file(`message Duration { int32 seconds = 1; }`))
	says(t, err, "field seconds: it is written as int64", "field nanos: the schema has no field 2")
	_, err = f.NewDecoder(file(`message Other {}`))
	says(t, err, "no message Duration, only [Other]")
	if _, err := f.NewDecoder(file(`message Duration { int32 seconds = 1; string more = 3; }`)); err != nil {
		t.Errorf("a narrower field and a new one should fit: %v", err)
	}
}
