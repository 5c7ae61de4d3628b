//go:build !linux

package state

func preferHugePages([]slot) {}
