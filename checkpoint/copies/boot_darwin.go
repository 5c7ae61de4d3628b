package copies

import (
	"sync"
	"syscall"
)

// bootID differs each time that the machine starts. It is empty if it cannot be read.
var bootID = sync.OnceValue(func() string {
	id, _ := syscall.Sysctl("kern.bootsessionuuid")
	return id
})
