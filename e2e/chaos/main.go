// Chaos throws seeded faults at a real cluster, and checks that they change nothing.
//
// Three etcd members, three JobManagers and four TaskManagers each have a network
// namespace. They run two jobs, one on each backend, with checkpoints on a fake S3
// server. First the leader alone is hit, and no job may restart. Then faults come
// in rounds, within which they overlap. After each round both jobs must commit new
// output, though full disks and some cuts between TaskManagers are mended only
// after that. At the end the output must be what a plain loop gives, and no
// process or file may be left over.
//
// A seed fixes the kinds of faults and their times, but not what the cluster is
// doing just then. Run it with `make chaos`.
package main

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/netns"
)

var (
	seed      = flag.Uint64("seed", 1, "picks the faults")
	minFaults = flag.Int("faults", 24, "go on until this many have been injected")
	etcdPath  = flag.String("etcd", "etcd", "the etcd `program`")
	logFolder = flag.String("logs", "", "a `folder` to copy every log to if the run fails")
)

const (
	faultsPerRound = 8
	maxGap         = 1600 * time.Millisecond
)

func main() {
	netns.Isolate()
	flag.Parse()
	cluster.Main(func(t cluster.T) {
		s := newSite(t)
		s.changeLeaders(rand.New(rand.NewPCG(*seed, 0)))
		kinds := &deck{random: rand.New(rand.NewPCG(*seed, 0))}
		var slowest time.Duration
		for round := uint64(1); s.tally.total() < *minFaults && !t.Failed(); round++ {
			s.playRound(kinds, rand.New(rand.NewPCG(*seed, round)))
			mended := time.Now()
			s.awaitHealth()
			slowest = max(slowest, time.Since(mended))
			s.note("round %d: healthy %.1f s after the last fault ended", round, time.Since(mended).Seconds())
			s.outlastFaults()
		}
		if !t.Failed() {
			s.finish()
		}
		s.tally.print()
		if !t.Failed() {
			s.note("seed %d passed; the slowest recovery took %.1f s", *seed, slowest.Seconds())
		}
	})
}

// A deck deals the kinds of fault in shuffled passes, so that even a short run has most.
type deck struct {
	random *rand.Rand
	left   []fault
}

func (d *deck) deal() fault {
	if len(d.left) == 0 {
		d.left = slices.Clone(faults)
		d.random.Shuffle(len(d.left), func(i, j int) { d.left[i], d.left[j] = d.left[j], d.left[i] })
	}
	f := d.left[0]
	d.left = d.left[1:]
	return f
}

// playRound returns when all its faults have ended.
func (s *site) playRound(kinds *deck, random *rand.Rand) {
	s.workerKills.Store(0)
	var playing sync.WaitGroup
	for range faultsPerRound {
		time.Sleep(time.Duration(random.Int64N(int64(maxGap))))
		f := kinds.deal()
		turn := &turn{site: s, kind: f.kind, random: rand.New(rand.NewPCG(random.Uint64(), 0))}
		playing.Go(func() { f.play(turn) })
	}
	playing.Wait()
}

// A tally counts the faults that really took place, by kind.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(kind string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[kind]++
}

func (t *tally) total() (n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, count := range t.counts {
		n += count
	}
	return n
}

func (t *tally) print() {
	for _, kind := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Printf("%7d  %s\n", t.counts[kind], kind)
	}
	fmt.Printf("%7d  faults in all\n", t.total())
}
