package copies

import (
	"io"
	"os"
	"sync"

	"github.com/zeebo/xxh3"
)

// quickSums holds a second checksum for each copy that this process has uploaded, of the same bytes as its SHA-256.
// It finds damage as surely, at a tenth of the cost. That counts for a sink's output, which is fetched right after its upload.
type quickSums struct {
	byPath sync.Map // from string to xxh3.Uint128
}

func (q *quickSums) note(path string, sum *xxh3.Hasher) { q.byPath.Store(path, sum.Sum128()) }

func (q *quickSums) forget(path string) { q.byPath.Delete(path) }

// matches reports whether the file at path is one that was noted, and is unchanged.
func (q *quickSums) matches(path string) bool {
	want, noted := q.byPath.Load(path)
	if !noted {
		return false
	}
	local, err := os.Open(path)
	if err != nil {
		return false
	}
	defer local.Close()
	sum := xxh3.New()
	_, err = io.Copy(sum, local)
	return err == nil && sum.Sum128() == want
}
