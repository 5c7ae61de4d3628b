package main

import (
	"fmt"
	"os"
	"time"

	"github.com/weirstream/weir/internal/wallclock"
)

// The host's clock is a day ahead while the file "ahead-PID" exists, where PID is the TaskManager's.
func init() {
	wallclock.Host = func() time.Time {
		if _, err := os.Stat(fmt.Sprint("ahead-", os.Getppid())); err == nil {
			return time.Now().Add(24 * time.Hour)
		}
		return time.Now()
	}
}
