package worker

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// maxProfileSize fits in one message of the control stream.
const maxProfileSize = 3 << 20

// profile takes a pprof profile of this process.
func profile(ctx context.Context, request *weirpb.TakeProfile) *weirpb.Event {
	data, err := takeProfile(ctx, request.Kind, request.Duration.AsDuration())
	if len(data) > maxProfileSize {
		err = fmt.Errorf("the profile is over the limit of %d MiB: take a shorter one", maxProfileSize>>20)
	}
	result := &weirpb.Profiled{Data: data}
	if err != nil {
		result = &weirpb.Profiled{Error: err.Error()}
	}
	return &weirpb.Event{Event: &weirpb.Event_Profiled{Profiled: result}}
}

func takeProfile(ctx context.Context, kind string, duration time.Duration) ([]byte, error) {
	var data bytes.Buffer
	if kind == "cpu" {
		if err := pprof.StartCPUProfile(&data); err != nil {
			return nil, err
		}
		select {
		case <-time.After(duration):
		case <-ctx.Done():
		}
		pprof.StopCPUProfile()
		return data.Bytes(), nil
	}
	p := pprof.Lookup(kind)
	if p == nil {
		return nil, fmt.Errorf("there is no %q profile: want cpu, heap, allocs or goroutine", kind)
	}
	// A heap profile is as of the last collection.
	runtime.GC()
	err := p.WriteTo(&data, 0)
	return data.Bytes(), err
}
