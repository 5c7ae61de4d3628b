package taskmanager

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// notExecutable says why this machine cannot execute a job's binary, however often it tries.
type notExecutable struct{ error }

// explainExec looks for the reason why starting the binary at path failed with err, since the system's own
// messages mislead. It returns a [notExecutable] if it finds one, and otherwise err.
func explainExec(path string, err error) error {
	const here = runtime.GOOS + "/" + runtime.GOARCH
	switch {
	case errors.Is(err, syscall.EACCES) && mountedNoExec(path):
		return notExecutable{fmt.Errorf("job binaries lie in %s, on a file system that is mounted noexec: give the TaskManager a --data folder elsewhere, or mount it with exec",
			filepath.Dir(path))}
	case !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.ENOEXEC):
		return err
	}
	if platform := platformOf(path); platform != "" && platform != here {
		return notExecutable{fmt.Errorf("the job's binary is for %s, and the TaskManager runs %s: submit its package, or build it with GOOS=%s GOARCH=%s",
			platform, here, runtime.GOOS, runtime.GOARCH)}
	}
	if loader := missingLoader(path); loader != "" {
		return notExecutable{fmt.Errorf("the job's binary is linked dynamically, and the TaskManager's machine or image lacks its loader, %s: "+
			"submit its package, or build it with CGO_ENABLED=0 and without -buildmode=pie", loader)}
	}
	if errors.Is(err, syscall.ENOEXEC) {
		return notExecutable{errors.New("the job's binary is not an executable for " + here + ": submit its package, or build it again")}
	}
	return err
}

// platformOf returns the GOOS/GOARCH of a Go binary, or nothing for another file.
func platformOf(path string) string {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return ""
	}
	settings := make(map[string]string)
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	return settings["GOOS"] + "/" + settings["GOARCH"]
}

// missingLoader returns the path of the dynamic loader that a binary asks for, if this machine lacks it.
func missingLoader(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		name, _ := io.ReadAll(io.LimitReader(segment.Open(), 4096))
		name, _, _ = bytes.Cut(name, []byte{0})
		if _, err := os.Stat(string(name)); err != nil {
			return string(name)
		}
	}
	return ""
}
