// Package taskmanager is the daemon that offers a machine's slots to a cluster.
//
// It keeps one control stream to the leading JobManager, and for each attempt of
// a job starts that job's binary as a worker process. It runs no user code: it
// relays commands and events. Deployed workers run on when the stream ends, for the
// next leader to adopt. It reports a disk that cannot be written, and ends a worker
// that would use up the machine's memory.
//
// Everything in its data folder can be lost at any time it is not running:
//
//	id         its name in the cluster
//	binaries/  job binaries, by SHA-256
//	copies/    the files of each run's last snapshot, for local recovery
//	logs/      what each run's workers wrote
//	mirrors/   the same files of subtasks that run elsewhere
//	scratch/   a folder for each live worker
package taskmanager

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/google/renameio/v2"
	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/taskmanager/mirror"
)

// minSlotMemory is the least memory that a slot can work in.
const minSlotMemory = 16 << 20

// Config describes a TaskManager.
type Config struct {
	// JobManagers are the addresses at which to start looking for the leader.
	JobManagers []string
	Credentials *credentials.Credentials
	Slots       int
	DataDir     string
	// Host is the name or address that workers listen on, and that other machines reach them at.
	Host string
	// FirstPort and LastPort limit the ports that workers listen on. Zero means any.
	FirstPort, LastPort uint16
	// Memory is shared among the slots, in bytes. Zero means half of the machine's or cgroup's.
	Memory     int64
	SecretsDir string
	// NoMirrors keeps the state of subtasks that run elsewhere off this disk.
	NoMirrors bool
	// Stdout and Stderr, if set, get a copy of what workers write to theirs.
	Stdout, Stderr io.Writer
	Log            *zap.Logger

	// hostMemory is the machine's memory, or the limit of the daemon's cgroup if that is less.
	hostMemory int64
	// isolationLimit, if set, takes the place of [weirpb.IsolationLimit].
	isolationLimit time.Duration
}

// TaskManager is a daemon that holds its data folder.
type TaskManager struct {
	config   Config
	id       string
	claim    io.Closer
	binaries *binaryCache
	runs     *runFolders
	mirrors  *mirror.Keeper
	disk     *diskWatch
	memory   *memoryGuard
	joined   atomic.Bool
}

// Open checks a configuration and claims its data folder. If another process
// has that, the error matches [datadir.ErrInUse].
func Open(config Config) (*TaskManager, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	claim, err := datadir.Claim(config.DataDir)
	if err != nil {
		return nil, err
	}
	id, err := prepare(config.DataDir)
	if err != nil {
		claim.Close()
		return nil, fmt.Errorf("data folder %s: %w", config.DataDir, err)
	}
	disk := &diskWatch{dir: config.DataDir, patience: diskPatience}
	return &TaskManager{
		config: config, id: id, claim: claim, disk: disk,
		binaries: newBinaryCache(filepath.Join(config.DataDir, "binaries"), maxCachedBytes),
		runs:     newRunFolders(config.DataDir, disk, config.Log),
		mirrors:  newMirrorKeeper(config),
		memory:   newMemoryGuard(config.Memory, config.hostMemory),
	}, nil
}

// Run serves the cluster until ctx ends. It then has its work moved elsewhere,
// ends its workers, and gives up the data folder.
func (t *TaskManager) Run(ctx context.Context) error {
	defer t.claim.Close()
	// The background work outlasts ctx, since it must go on while the jobs are handed over.
	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	background.Go(func() { t.runs.clean(lifetime) })
	background.Go(func() { t.runs.cleanSinkFiles(lifetime) })
	background.Go(func() { t.mirrors.Run(lifetime) })
	background.Go(func() { t.disk.run(lifetime) })
	background.Go(func() { t.memory.run(lifetime) })

	log := t.config.Log
	log.Info("TaskManager started", zap.String("id", t.id), zap.Int("slots", t.config.Slots),
		zap.Int64("memory_mib", t.config.Memory>>20), zap.String("data", t.config.DataDir))
	search := &leaderSearch{configured: t.config.JobManagers, credentials: t.config.Credentials, log: log, register: &weirpb.Register{
		Protocol: weirpb.Protocol, Id: t.id, Host: t.config.Host, Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Slots: uint32(t.config.Slots), Memory: t.config.Memory, Pid: int64(os.Getpid()), Instance: mathrand.Uint64(),
	}}
	workers := newCrew(t)
	defer workers.close()
	background.Go(func() { t.config.Credentials.Follow(lifetime, credentials.Daemon, log, workers.shareAccess) })
	limit := cmp.Or(t.config.isolationLimit, weirpb.IsolationLimit)
	isolated := func() {
		workers.endSurvivors(fmt.Sprintf("for %v it could not reach a JobManager that may have been leading", limit))
	}
	for ctx.Err() == nil {
		leader, err := search.find(ctx, limit, isolated)
		if leader == nil {
			return err
		}
		log.Info("joined the cluster", zap.String("leader", leader.address), zap.Uint64("term", leader.term))
		t.joined.Store(true)
		err = newSession(t, workers, leader).serve(ctx)
		search.register.Survivors = workers.detach()
		search.register.Uses = workers.credentialsInUse()
		t.joined.Store(false)
		if err != nil {
			log.Warn("left the leader", zap.String("reason", err.Error()), zap.Uint32("workers_kept", search.register.Survivors))
		}
	}
	return nil
}

// Ready reports whether the TaskManager has joined a leader.
func (t *TaskManager) Ready() bool { return t.joined.Load() }

// complete fills in defaults, and refuses what no worker could start with.
func (c *Config) complete() (err error) {
	if c.Slots < 1 {
		return fmt.Errorf("--slots is %d: want 1 or more", c.Slots)
	}
	if err := c.completeMemory(); err != nil {
		return err
	}
	// Workers run in other folders than the daemon.
	c.DataDir, err = filepath.Abs(c.DataDir)
	if err != nil {
		return err
	}
	if c.SecretsDir != "" {
		if _, err := os.ReadDir(c.SecretsDir); err != nil {
			return fmt.Errorf("--secrets: %w", err)
		}
		c.SecretsDir, err = filepath.Abs(c.SecretsDir)
		if err != nil {
			return err
		}
	}
	if c.Host == "" || net.ParseIP(c.Host).IsUnspecified() {
		return fmt.Errorf("--host is %q: want the name or address at which other TaskManagers reach this one", c.Host)
	}
	probe, err := net.Listen("tcp", net.JoinHostPort(c.Host, "0"))
	if err != nil {
		return fmt.Errorf("--host %s is not a name or address of this machine: %w", c.Host, err)
	}
	return probe.Close()
}

func (c *Config) completeMemory() error {
	machine, err := memlimit.FromSystem()
	if err != nil {
		return fmt.Errorf("measure the machine's memory: %w", err)
	}
	c.hostMemory = int64(machine)
	if limit, err := memlimit.FromCgroup(); err == nil {
		c.hostMemory = int64(min(machine, limit))
	}
	c.Memory = cmp.Or(c.Memory, c.hostMemory/2)
	if most := c.hostMemory / 100 * maxBudgetPercent; c.Memory > most {
		c.Log.Warn("--memory is more than this machine or cgroup can spare, so less is used",
			zap.Int64("host_mib", c.hostMemory>>20), zap.Int64("memory_mib", most>>20))
		c.Memory = most
	}
	if c.Memory/int64(c.Slots) < minSlotMemory {
		return fmt.Errorf("%d MiB of memory is too little for %d slots: give --memory %d MiB for each", c.Memory>>20, c.Slots, minSlotMemory>>20)
	}
	return nil
}

// prepare returns the id kept in a data folder, and clears what an earlier daemon's workers left.
func prepare(dir string) (id string, err error) {
	path := filepath.Join(dir, "id")
	saved, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return create(dir)
	}
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(saved)), os.RemoveAll(filepath.Join(dir, "scratch"))
}

// create sets up a new data folder, and returns its id. It refuses a folder in which clean-up would delete
// somebody else's files.
func create(dir string) (id string, err error) {
	for _, name := range []string{"binaries", "copies", "logs", "mirrors", "scratch"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return "", fmt.Errorf("it holds %q, and is not a TaskManager's: name an empty folder", name)
		}
	}
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	id = cmp.Or(host, "taskmanager") + "-" + strings.ToLower(rand.Text()[:6])
	return id, renameio.WriteFile(filepath.Join(dir, "id"), []byte(id+"\n"), 0o600)
}
