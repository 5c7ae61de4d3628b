// Package mirror keeps, on a TaskManager's disk, the state files of subtasks that run on other TaskManagers.
// If such a subtask restarts here, it has little or nothing to download.
//
// The leader names a run's subtasks and its latest checkpoint, and the mirror downloads their new files from
// storage. No job ever waits for a mirror. A mirror is only a source of local copies, which a restore asks for by
// checksum, so one that is behind or damaged costs a download and nothing more.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/datadir"
)

const (
	// parallelDownloads is for all of a keeper's mirrors together.
	parallelDownloads = 4
	// checkInterval is how often a keeper checks the room on its disk, and reports the progress of long downloads.
	checkInterval = 500 * time.Millisecond
)

var errUnwanted = errors.New("the mirror is no longer wanted")

// Config says where a [Keeper] works.
type Config struct {
	// Dir gets a folder for each mirrored run. CopiesDir has one for each run's local copies, on the same disk.
	Dir, CopiesDir string
	// Measure returns the size of that disk, and how much of it is free.
	Measure func() (datadir.Space, error)
	Log     *zap.Logger
}

// A Keeper has all the mirrors of one TaskManager. Its methods never wait for the disk, except [Keeper.Run] and
// [Keeper.Lend].
type Keeper struct {
	config    Config
	downloads *semaphore.Weighted
	// ordered is signalled when there are new orders, and changed when there are new reports.
	ordered, changed signal
	// copiesBytes is the size of CopiesDir at the latest check.
	copiesBytes atomic.Int64

	mu      sync.Mutex
	orders  *weirpb.MirrorOrders
	served  storage.Storage
	mirrors map[string]*mirror // by run; only Run changes the map
}

// A signal wakes one goroutine. Several signals may wake it only once.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// NewKeeper returns a keeper with no mirrors. It leaves the files of an earlier keeper alone until its first orders.
func NewKeeper(config Config) *Keeper {
	return &Keeper{
		config: config, downloads: semaphore.NewWeighted(parallelDownloads),
		ordered: make(signal, 1), changed: make(signal, 1), mirrors: make(map[string]*mirror),
	}
}

// UseServed sets the storage that the current leader serves.
func (k *Keeper) UseServed(served storage.Storage) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.served = served
}

// Obey replaces all earlier orders. Each run must be safe as the name of a folder.
func (k *Keeper) Obey(orders *weirpb.MirrorOrders) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.orders = orders
	k.ordered.raise()
}

// Changed yields when [Keeper.Reports] may have something new. It is for one goroutine.
func (k *Keeper) Changed() <-chan struct{} { return k.changed }

// Reports describes the mirrors.
func (k *Keeper) Reports() *weirpb.MirrorReports {
	k.mu.Lock()
	defer k.mu.Unlock()
	reports := &weirpb.MirrorReports{}
	for _, run := range slices.Sorted(maps.Keys(k.mirrors)) {
		reports.Mirrors = append(reports.Mirrors, proto.CloneOf(k.mirrors[run].status))
	}
	return reports
}

// Lend adds the files of a run's mirror to its local copies, as hard links, for a worker that is about to start.
func (k *Keeper) Lend(run string) {
	if err := copies.Link(filepath.Join(k.config.Dir, run), filepath.Join(k.config.CopiesDir, run)); err != nil {
		k.config.Log.Warn("could not use a mirror, so the worker downloads its files", zap.Error(err))
	}
}

// Run carries out the orders until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case <-k.ordered:
			k.carryOutOrders(ctx)
		case <-ticker.C:
			k.makeRoom()
			if k.missingBytes() > 0 {
				k.changed.raise()
			}
		case <-ctx.Done():
			for _, m := range k.mirrors {
				<-m.ended
			}
			return
		}
	}
}

func (k *Keeper) carryOutOrders(ctx context.Context) {
	k.mu.Lock()
	wanted := make(map[string]*weirpb.MirrorOrder)
	for _, order := range k.orders.GetMirrors() {
		wanted[order.Run] = order
	}
	k.mu.Unlock()

	k.removeAllBut(wanted)
	if len(k.mirrors) == 0 && len(wanted) > 0 {
		k.measureCopies() // makeRoom does not keep this up to date while there are no mirrors.
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	for run, order := range wanted {
		m := k.mirrors[run]
		if m == nil {
			m = k.startMirror(ctx, order)
			k.mirrors[run] = m
		}
		m.take(order)
	}
}

// removeAllBut ends the other mirrors, and removes their folders and any that an earlier keeper left.
func (k *Keeper) removeAllBut(wanted map[string]*weirpb.MirrorOrder) {
	for run, m := range k.mirrors {
		if wanted[run] != nil {
			continue
		}
		m.stop(errUnwanted)
		<-m.ended
		k.mu.Lock()
		delete(k.mirrors, run)
		k.mu.Unlock()
		k.changed.raise()
	}
	folders, _ := os.ReadDir(k.config.Dir)
	for _, folder := range folders {
		if wanted[folder.Name()] == nil {
			k.removeFolder(folder.Name())
		}
	}
}

func (k *Keeper) removeFolder(run string) {
	if err := os.RemoveAll(filepath.Join(k.config.Dir, run)); err != nil {
		k.config.Log.Warn("could not remove a mirror", zap.Error(err))
	}
}

// largest returns the mirror that takes the most room, or nil if all have given up.
func (k *Keeper) largest() *mirror {
	k.mu.Lock()
	defer k.mu.Unlock()
	working := slices.DeleteFunc(slices.Collect(maps.Values(k.mirrors)), func(m *mirror) bool { return m.status.GivenUp })
	if len(working) == 0 {
		return nil
	}
	return slices.MaxFunc(working, func(a, b *mirror) int { return cmp.Compare(a.bytes, b.bytes) })
}

// missingBytes returns what all mirrors have yet to download.
func (k *Keeper) missingBytes() (sum int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, m := range k.mirrors {
		sum += m.status.MissingBytes
	}
	return sum
}
