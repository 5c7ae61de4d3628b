package stream

import "github.com/weirstream/weir/stream/graph"

// Job is a job under construction. [Main] gives one to the function that builds the job.
type Job graph.Graph

func (j *Job) graph() *graph.Graph { return (*graph.Graph)(j) }

// Refuse reports a mistake that the job's own build function has found, such as
// a missing flag. The job does not start.
func (j *Job) Refuse(err error) { j.graph().Refuse(err) }
