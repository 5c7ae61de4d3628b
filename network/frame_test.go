package network

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
)

func noise(size int) []byte {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	return data
}

func marshal(f *frame) []byte {
	wire := must(newFrameCodec().Marshal(f))
	defer wire.Free()
	return wire.Materialize()
}

// unmarshal hands the codec its input in two buffers, as gRPC may.
func unmarshal(wire []byte) (*frame, error) {
	f, half := new(frame), len(wire)/2
	return f, newFrameCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire[:half]), mem.SliceBuffer(wire[half:])}, f)
}

func TestBatchesSurviveFraming(t *testing.T) {
	id := ChannelID{1, 2, 3}
	for _, size := range []int{0, 1, bufferSize / 8, maxBatchBytes, bufferSize, bufferSize + 1, 2 * maxBatchBytes, maxBatchBytes + bufferSize + 1} {
		want := Batch{noise(size), 7, true, eventtime.Progress{Watermark: eventtime.NoWatermark, Activity: eventtime.Idle, Loaded: true}, &weirpb.Barrier{Checkpoint: 9, Kind: weirpb.Barrier_STOP}}
		var a assembler
		var got []Batch
		must(0, splitBatch(id.proto(), want, func(f *frame) error {
			wire, standard := marshal(f), new(weirpb.Frame)
			if err := proto.Unmarshal(wire, standard); err != nil || !bytes.Equal(standard.Data, f.data) || channelID(standard.Channel) != id || len(f.data) > bufferSize {
				t.Errorf("%d bytes: a frame is too large, or not the protobuf message: %v", size, err)
			}
			batch, whole, err := a.add(must(unmarshal(wire)))
			if whole {
				got = append(got, batch)
			}
			return err
		}))
		if len(got) != 1 || !bytes.Equal(got[0].Data, want.Data) || got[0].Records != 7 || got[0].Progress != want.Progress || !proto.Equal(got[0].Barrier, want.Barrier) {
			t.Errorf("%d bytes came back changed, as %d batches", size, len(got))
		}
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	for wire, why := range map[string]string{
		"":                             "does not start",
		"\x20\x01":                     "does not start",
		"\x0a\xff\xff\xff\xff\xff\x7f": "shorter than its data",
		"\x0a\x00\x12\x05":             "invalid wire-format",
		"\x0a\x00\x20\x81\x40":         "out of range",
		"\x0a\x00\x30\x04":             "out of range",
	} {
		f, err := unmarshal([]byte(wire))
		if err == nil {
			_, _, err = new(assembler).add(f)
		}
		if err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%q: got %v, want %q", wire, err, why)
		}
	}
	endless := assembler{pieces: make([]byte, MaxRecordBytes+bufferSize)}
	if _, _, err := endless.add(&frame{data: []byte{0}, rest: weirpb.Frame{More: true}}); err == nil {
		t.Error("a batch may grow without end")
	}
}

func FuzzFrames(f *testing.F) {
	piece := marshal(&frame{data: []byte("a"), rest: weirpb.Frame{More: true}})
	f.Add(piece, marshal(&frame{data: noise(16), rest: weirpb.Frame{Records: 2, Watermark: -1, Barrier: &weirpb.Barrier{Checkpoint: 1}}}))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		s := story{refused: -1}
		s.Play("channels", []string{"timed"})
		var a assembler
		for _, wire := range [][]byte{first, second} {
			f, err := unmarshal(wire)
			if err != nil {
				return
			}
			if again := must(unmarshal(marshal(f))); !bytes.Equal(again.data, f.data) || !proto.Equal(&again.rest, &f.rest) {
				t.Fatal("the frame changes when it is sent on")
			}
			if batch, whole, err := a.add(f); err != nil || whole && s.gate.deliver(0, batch) != nil {
				return
			}
		}
		for d := s.gate.Next(s.now, true, anyInlet); d != nil; d = s.gate.Next(s.now, true, anyInlet) {
			if _, times := d.Unpack(); len(times) != d.Records*timestampSize {
				t.Fatalf("%d records have %d bytes of timestamps", d.Records, len(times))
			}
			if _, err := s.gate.Release(d, s.now); err != nil {
				return
			}
		}
		if len(s.gate.channels[0].queue) > 0 {
			t.Fatal("the gate holds back its only channel")
		}
	})
}
