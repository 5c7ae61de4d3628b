package cluster

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Race reports whether this process has the race detector, as every binary then does.
var Race = sync.OnceValue(func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
})

var moduleRoot = sync.OnceValues(func() (string, error) {
	output, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/weirstream/weir").Output()
	if err != nil {
		return "", fmt.Errorf("find Weir's source: %w", err)
	}
	root := strings.TrimSpace(string(output))
	// The go command reuses a test's result until a file that the test looked at
	// changes, and it does not see what another go command reads.
	return root, filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
})

// Root returns the folder of Weir's source.
func Root(t T) string {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return root
}

var builds sync.Map

// Binary returns the executable of a main package, named by its folder below
// [Root], such as "cmd/weir". It is built once in a process, under bin/.
func Binary(t T, pkg string) string {
	t.Helper()
	root := Root(t)
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(root, pkg) }))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatalf("build %s: %v", pkg, err)
	}
	return path
}

// build keeps its result from run to run, so that the go command links again only after a change.
func build(root, pkg string) (path string, err error) {
	folder, cgo, flags := "test", "0", []string{"build", "-buildvcs=false", "-ldflags=-s -w"}
	if Race() {
		folder, cgo, flags = "test-race", "1", append(flags, "-race")
	}
	path = filepath.Join(root, "bin", folder, pkg, filepath.Base(pkg))
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return "", err
	}
	// The tests of other packages may want the same binary just now.
	lock, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	cmd := exec.Command("go", append(flags, "-o", path, "./"+pkg)...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED="+cgo)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
}
