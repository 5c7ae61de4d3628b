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

const manifestName = "manifest"

// ManifestName returns the name under which the leader of a term stores a checkpoint's manifest. Two leaders may
// each store one for the same checkpoint, and the term keeps the deposed one from overwriting the recorded one.
// A run with no JobManager has the term zero, which is left out.
func ManifestName(checkpoint uint64, attempt uint32, term uint64) string {
	if term == 0 {
		return FileName(checkpoint, attempt, manifestName)
	}
	return FileName(checkpoint, attempt, fmt.Sprintf("%s-%d", manifestName, term))
}

// IsManifest reports whether a name in a run's folder is one that [ManifestName] makes.
func IsManifest(name string) bool {
	_, rest, _ := strings.Cut(name, "/")
	return rest == manifestName || strings.HasPrefix(rest, manifestName+"-")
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
