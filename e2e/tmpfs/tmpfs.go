// Package tmpfs gives a test a small disk of its own, to fill up. It needs Linux,
// and root or the namespaces of [github.com/weirstream/weir/e2e/netns.Isolate].
package tmpfs

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/weirstream/weir/e2e/cluster"
)

// Disk is a file system in memory.
type Disk struct {
	Dir string
	t   cluster.T
}

// Mount puts a disk at dir until the test ends. Its options are such as "size=96m,noexec".
func Mount(t cluster.T, dir, options string) Disk {
	t.Helper()
	if output, err := exec.Command("mount", "--mkdir", "-t", "tmpfs", "-o", options, "tmpfs", dir).CombinedOutput(); err != nil {
		t.Fatalf("mount a tmpfs, which needs root: %v: %s", err, output)
	}
	t.Cleanup(func() {
		if output, err := exec.Command("umount", "--lazy", dir).CombinedOutput(); err != nil {
			t.Errorf("unmount %s: %v: %s", dir, err, output)
		}
	})
	return Disk{dir, t}
}

func (d Disk) ballast() string { return filepath.Join(d.Dir, "ballast") }

// Fill takes all the space that is free now.
func (d Disk) Fill() {
	d.t.Helper()
	d.Leave(0)
}

// Leave takes the space that is free now, but for about so many bytes.
func (d Disk) Leave(bytes int64) {
	d.t.Helper()
	ballast, err := os.OpenFile(d.ballast(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		d.t.Fatalf("%v", err)
	}
	defer ballast.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = ballast.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("%v", err)
	}
	info, err := ballast.Stat()
	if err == nil {
		err = ballast.Truncate(max(info.Size()-bytes, 0))
	}
	if err != nil {
		d.t.Fatalf("%v", err)
	}
}

// Free gives back all that was taken.
func (d Disk) Free() {
	d.t.Helper()
	if err := os.RemoveAll(d.ballast()); err != nil {
		d.t.Fatalf("%v", err)
	}
}
