//go:build connectors

package pgtest

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// CPUTime returns the processor time that the server's processes have used, those that have ended included.
func (s *Server) CPUTime(t testing.TB) (total time.Duration) {
	t.Helper()
	pid := strconv.Itoa(s.process.Pid)
	children, err := os.ReadFile(fmt.Sprintf("/proc/%s/task/%[1]s/children", pid))
	if err != nil {
		t.Fatal(err)
	}
	// The server comes last, since it counts a child that has ended meanwhile.
	for _, pid := range append(strings.Fields(string(children)), pid) {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err != nil {
			continue
		}
		// These are its own and its children's user and system time, in hundredths of a second.
		for _, field := range strings.Fields(string(stat))[13:17] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return total
}
