package jobmanager

import (
	"cmp"
	"crypto/sha256"
	"regexp"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

const (
	maxParallelism = 512
	// maxSpecSize limits a job's arguments and the names of states and fields to drop, taken together.
	maxSpecSize     = 64 << 10
	maxLocationSize = 2 << 10
	minInterval     = 10 * time.Millisecond
	// Workers report their headway twice a second.
	minPatience = time.Second
	maxInterval = 24 * time.Hour
)

var (
	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	validID   = regexp.MustCompile(`^[A-Za-z0-9]{8,64}$`)

	defaultSpec = &weirpb.JobSpec{Parallelism: 1, Backend: weirpb.Backend_HEAP, CheckpointInterval: durationpb.New(5 * time.Second)}
)

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func checkName(name string) error {
	if !validName.MatchString(name) {
		return invalid("%.80q cannot name a job: pass a --name of up to 63 letters, digits, dots, dashes and underscores that starts with a letter or digit", name)
	}
	return nil
}

func checkRequest(id string, loc *weirpb.Location) error {
	if !validID.MatchString(id) {
		return invalid("a request needs an id of 8 to 64 letters and digits")
	}
	if proto.Size(loc) > maxLocationSize {
		return invalid("the location is over the limit of %d bytes", maxLocationSize)
	}
	return nil
}

func checkParallelism(n uint32) error {
	if n < 1 || n > maxParallelism {
		return invalid("the parallelism must be from 1 to %d, not %d", maxParallelism, n)
	}
	return nil
}

// rangeOf checks the range that a request asks for. It returns nil if the request has none, or one of a single number.
func rangeOf(least, most uint32) (*weirpb.ParallelismRange, error) {
	switch {
	case most == 0 || most == least:
		return nil, nil
	case most < least:
		return nil, invalid("the parallelism %d..%d must start with the lower number", least, most)
	}
	return &weirpb.ParallelismRange{Min: least, Max: most}, cmp.Or(checkParallelism(least), checkParallelism(most))
}

func checkPatience(patience *durationpb.Duration) error {
	if d := patience.AsDuration(); d != 0 && d < minPatience {
		return invalid("the patience must be at least %v, not %v", minPatience, d)
	}
	return nil
}

// specOf checks what a request asks for. What it leaves out is taken from base.
func specOf(request *weirpb.SubmitRequest, base *weirpb.JobSpec) (*weirpb.JobSpec, error) {
	interval := cmp.Or(request.GetCheckpointInterval().AsDuration(), base.CheckpointInterval.AsDuration())
	spec := &weirpb.JobSpec{
		Program: request.GetProgram(), DropState: request.GetDropState(), DropField: request.GetDropField(), CheckpointInterval: durationpb.New(interval),
		Parallelism: cmp.Or(request.GetParallelism(), base.Parallelism), Backend: cmp.Or(request.GetBackend(), base.Backend),
		ParallelismInherited: base.ParallelismInherited && request.GetParallelism() == 0,
		RewindTime:           request.GetRewindTime(),
	}
	spec.Standby = base.Standby
	if request != nil && request.Standby != nil {
		spec.Standby = *request.Standby
	}
	limits, err := rangeOf(request.GetParallelism(), request.GetMaxParallelism())
	switch {
	case err != nil:
		return nil, err
	case limits != nil:
		spec.Autoscale, spec.Parallelism = limits, lifecycle.Within(limits, base.Parallelism)
		spec.ParallelismInherited = base.ParallelismInherited && spec.Parallelism > limits.Min
	case request.GetParallelism() == 0:
		spec.Autoscale = base.Autoscale
	}
	spec.Retention, err = retentionOf(request.GetRetention(), base.Retention)
	if err != nil {
		return nil, err
	}
	switch binary := spec.Program.GetBinary(); {
	case len(binary.GetSha256()) != sha256.Size || spec.Program.Platform == "":
		return nil, invalid("a job needs a binary, with its checksum and its platform")
	case binary.Size > weirpb.MaxBinarySize:
		return nil, invalid("the binary is over the limit of %d MiB", weirpb.MaxBinarySize>>20)
	case proto.Size(spec) > maxSpecSize:
		return nil, invalid("the job's arguments are over the limit of %d KiB: put them in a file", maxSpecSize>>10)
	case interval < minInterval || interval > maxInterval:
		return nil, invalid("the checkpoint interval must be from %v to %v, not %v", minInterval, maxInterval, interval)
	case spec.RewindTime != nil && !spec.RewindTime.IsValid():
		return nil, invalid("--rewind-time must be in the years 1 to 9999")
	case spec.Backend != weirpb.Backend_HEAP && spec.Backend != weirpb.Backend_PEBBLE:
		return nil, invalid("the backend must be heap or pebble")
	}
	return spec, cmp.Or(checkParallelism(spec.Parallelism), checkRequest(request.Id, request.From))
}
