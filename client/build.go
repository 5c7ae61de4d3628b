package client

import (
	"bytes"
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"go/build"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Binary is a job's executable on this machine.
type Binary struct {
	Path string
	// Platform is GOOS/GOARCH.
	Platform string
	Size     int64

	// built is the temporary folder that holds Path, if Build made it.
	built string
}

// Close removes the binary if [Build] made it.
func (b *Binary) Close() error { return os.RemoveAll(b.built) }

// Build turns job, which is a Go package, a Go file or an executable, into a
// binary. A package is built for the first of platforms, such as linux/amd64, or
// for this machine if there is none. An executable must be for one of them.
func Build(ctx context.Context, job string, platforms ...string) (*Binary, error) {
	info, err := os.Stat(job)
	switch {
	case err == nil && info.IsDir():
		return compile(ctx, job, job, ".", platforms)
	case err == nil && strings.HasSuffix(job, ".go"):
		return compile(ctx, job, filepath.Dir(job), "./"+filepath.Base(job), platforms)
	case err == nil:
		return inspect(job, job, platforms)
	case errors.Is(err, fs.ErrNotExist) && isImportPath(job):
		return compile(ctx, job, ".", job, platforms)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: no such file or folder: name a job's Go package or its binary", job)
	}
	return nil, err
}

// isImportPath reports whether job starts with a domain, as example.com/jobs/count does.
func isImportPath(job string) bool {
	domain, _, nested := strings.Cut(job, "/")
	return nested && strings.Contains(domain, ".") && !build.IsLocalImport(job) && !strings.HasPrefix(job, "-")
}

// compile builds target in dir, so that the job's own module is the main one.
func compile(ctx context.Context, job, dir, target string, platforms []string) (_ *Binary, err error) {
	built, err := os.MkdirTemp("", "weir-build-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(built)
		}
	}()
	path := filepath.Join(built, "job")
	// With no commit stamped in it, a binary changes only when its code does.
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, target)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED="+cmp.Or(os.Getenv("CGO_ENABLED"), "0"))
	if len(platforms) > 0 {
		goos, goarch, _ := strings.Cut(platforms[0], "/")
		cmd.Env = append(cmd.Env, "GOOS="+goos, "GOARCH="+goarch)
	}
	output, err := cmd.CombinedOutput()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("build %s: there is no go command on the PATH: install Go, or submit a binary", job)
	case err != nil:
		return nil, fmt.Errorf("%s does not build:\n%s", job, cmp.Or(string(bytes.TrimSpace(output)), err.Error()))
	}
	binary, err := inspect(job, path, platforms)
	if err != nil {
		return nil, err
	}
	binary.built = built
	return binary, nil
}

// inspect checks an executable without running it.
func inspect(job, path string, platforms []string) (*Binary, error) {
	notJob := fmt.Errorf("%s is not a Weir job: want a Go main package that calls stream.Main, or its binary", job)
	stat, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !stat.Mode().IsRegular():
		return nil, notJob
	case stat.Size() > weirpb.MaxBinarySize:
		return nil, fmt.Errorf("%s has %d MiB, and the limit for a job's binary is %d MiB", job, stat.Size()>>20, weirpb.MaxBinarySize>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	info, err := buildinfo.Read(bytes.NewReader(data))
	if err != nil || !callsMain(data) {
		return nil, notJob
	}
	settings := make(map[string]string)
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	actual := settings["GOOS"] + "/" + settings["GOARCH"]
	if len(platforms) > 0 && !slices.Contains(platforms, actual) {
		goos, goarch, _ := strings.Cut(platforms[0], "/")
		return nil, fmt.Errorf("%s is for %s, and the TaskManagers run %s: submit its package, or build it with GOOS=%s GOARCH=%s",
			job, actual, strings.Join(platforms, " and "), goos, goarch)
	}
	return &Binary{Path: path, Platform: actual, Size: int64(len(data))}, nil
}

// callsMain looks for stream.Main among the function names that even a stripped binary keeps. The name is
// joined at run time, because otherwise every program that links this package would contain it.
func callsMain(executable []byte) bool {
	return bytes.Contains(executable, append([]byte("github.com/weirstream/weir/stream"), ".Main\x00"...))
}
