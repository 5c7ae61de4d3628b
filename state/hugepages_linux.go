package state

import (
	"syscall"

	"github.com/weirstream/weir/internal/codec"
)

const hugePage = 2 << 20

// preferHugePages asks for huge pages under a large index. Lookups go all over
// it, and with small pages nearly each would also wait for a walk of the page table.
func preferHugePages(slots []slot) {
	if memory := codec.BytesOf(slots); len(memory) >= 2*hugePage {
		_ = syscall.Madvise(memory, syscall.MADV_HUGEPAGE) // It is only advice.
	}
}
