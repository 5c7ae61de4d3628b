package checkpoint

import (
	"fmt"
	"strconv"
	"strings"
)

// FileName returns the name of an object that an attempt writes for a checkpoint.
func FileName(checkpoint uint64, attempt uint32, rest string) string {
	return fmt.Sprintf("chk-%d-%d/%s", checkpoint, attempt, rest)
}

// IDOf returns the checkpoint in a name that [FileName] made.
func IDOf(name string) (id uint64, ok bool) {
	folder, _, inFolder := strings.Cut(name, "/")
	numbers, prefixed := strings.CutPrefix(folder, "chk-")
	checkpoint, attempt, _ := strings.Cut(numbers, "-")
	id, err := strconv.ParseUint(checkpoint, 10, 64)
	if _, attemptErr := strconv.ParseUint(attempt, 10, 32); !inFolder || !prefixed || err != nil || attemptErr != nil {
		return 0, false
	}
	return id, true
}
