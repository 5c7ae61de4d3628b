package why

import (
	"fmt"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/shell"
)

// ResumeAdvice gives the commands that get a failed job going again.
func ResumeAdvice(job *weirpb.JobStatus) string {
	advice := fmt.Sprintf("To go on from the last checkpoint: `weir resume %[1]s`, or with new code `weir upgrade %[1]s JOB`.", job.Name)
	if n := len(job.Failures); n > 0 && job.Failures[n-1].Failure.GetSkip() != "" {
		advice += fmt.Sprintf("\nTo go on without that record: `weir resume %s --skip %s`.", job.Name, shell.Quote(job.Failures[n-1].Failure.Skip))
	}
	return advice
}

// callAdvice is for the calls of a MapAsync that keep failing.
const callAdvice = "Nothing is lost: each call is repeated until it succeeds. To go on without these records, " +
	"give the MapAsync stream.GiveUpAfter and stream.FailuresTo, and run `weir upgrade`."
