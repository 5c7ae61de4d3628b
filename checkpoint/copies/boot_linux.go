package copies

import (
	"os"
	"sync"
)

// bootID differs each time that the machine starts. It is empty if it cannot be read.
var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
})
