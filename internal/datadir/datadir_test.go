package datadir

import (
	"errors"
	"syscall"
	"testing"
)

func TestAFolderIsFreeOnceItsClaimIsClosed(t *testing.T) {
	dir := t.TempDir()
	first, err := Claim(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Claim(dir); !errors.Is(err, ErrInUse) {
		t.Fatalf("a second claim got %v", err)
	}
	// A child process holds such a copy from its fork until its exec.
	inherited, err := syscall.Dup(int(first.(heldLock).file.Fd()))
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(inherited)
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	next, err := Claim(dir)
	if err != nil {
		t.Fatal(err)
	}
	if err := next.Close(); err != nil {
		t.Error(err)
	}
}
