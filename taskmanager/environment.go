package taskmanager

import (
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A worker inherits only what the Go runtime, the standard library, the C allocator and the S3
// client read. Anything else reaches a job as an argument or a secret.
var (
	inheritedNames = []string{
		"PATH", "HOME", "USER", "TMPDIR", "LANG", "TZ", "ZONEINFO", "SSL_CERT_FILE", "SSL_CERT_DIR",
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
		"GOMAXPROCS", "GOGC", "GODEBUG", "GOTRACEBACK", "GORACE", "GOCOVERDIR", "MALLOC_ARENA_MAX",
	}
	inheritedPrefixes = []string{"AWS_", "LC_"}
)

// workerEnvironment trims the daemon's environment for a worker.
func workerEnvironment(daemon []string) []string {
	// In a binary built with cgo, Pebble's cache comes from glibc, which would keep its freed blocks in an arena for each thread.
	env := []string{weirpb.WorkerEnv + "=1", "MALLOC_ARENA_MAX=1"}
	for _, setting := range daemon {
		name, _, _ := strings.Cut(setting, "=")
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if slices.Contains(inheritedNames, name) || slices.ContainsFunc(inheritedPrefixes, hasPrefix) {
			env = append(env, setting)
		}
	}
	return env
}
