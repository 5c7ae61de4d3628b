package taskmanager

import "regexp"

// crashReportSize is how much of a worker's stderr goes to the JobManager.
const crashReportSize = 4 << 10

// crashStart matches the first line that the Go runtime writes for a dying program.
var crashStart = regexp.MustCompile(`(?m)^(panic|fatal error): `)

// crashReport keeps the part of a worker's stderr that best explains its end:
// the start of a crash, which goroutine dumps would push out, or else the last lines.
type crashReport struct {
	text    []byte
	crashed bool
}

func (r *crashReport) Write(data []byte) (int, error) {
	r.text = append(r.text, data...)
	if !r.crashed {
		if at := crashStart.FindIndex(r.text); at != nil {
			r.text, r.crashed = r.text[at[0]:], true
		}
	}
	if excess := len(r.text) - crashReportSize; excess > 0 && r.crashed {
		r.text = r.text[:crashReportSize]
	} else if excess > 0 {
		r.text = r.text[:copy(r.text, r.text[excess:])]
	}
	return len(data), nil
}

func (r *crashReport) String() string { return string(r.text) }
