//go:build !linux

package apache

import "syscall"

// dieWithParent can ask for nothing here, so only Close ends the brokers.
func dieWithParent() *syscall.SysProcAttr { return nil }
