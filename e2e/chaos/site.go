package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/branches"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/netns"
	"github.com/weirstream/weir/e2e/tmpfs"
)

// A site is the cluster and all around it.
type site struct {
	*cluster.Cluster
	t       cluster.T
	began   time.Time
	tally   tally
	lasting lasting

	members, managers, hosts []*machine // etcd, JobManagers and TaskManagers
	bucket                   *bucket
	jobs                     []*job

	unmanaged   outages      // in which every JobManager is down
	workerKills atomic.Int32 // in this round
	refusals    atomic.Int32 // commands that a fault made fail, and that may have left a folder in storage
	linksMu     sync.Mutex
	cuts        map[link]int // how many faults keep each cut
}

// A machine is a host and its one daemon. A fault holds the lock while it has the daemon down.
type machine struct {
	*netns.Host
	sync.Mutex
	daemon
	disk tmpfs.Disk // of a TaskManager
}

type daemon interface {
	Running() bool
	Signal(syscall.Signal)
	Kill()
	start()
}

type weirDaemon struct{ *cluster.Daemon }

func (d weirDaemon) start() { d.Start() }

func newSite(t cluster.T) *site {
	s := &site{t: t, tally: tally{counts: make(map[string]int)}, cuts: make(map[link]int)}
	network := netns.New(t)
	machines := func(kind string, n int) (all []*machine) {
		for i := range n {
			all = append(all, &machine{Host: network.Host(fmt.Sprintf("%s-%d", kind, i))})
		}
		return all
	}
	s.members, s.managers, s.hosts = machines("etcd", 3), machines("jobmanager", 3), machines("taskmanager", 4)
	s.bucket = newBucket(t, network.Address())
	s.Cluster = cluster.New(t, cluster.Options{
		JobManagerAddresses: addresses(s.managers, "%s:6123"), TaskManagers: len(s.hosts), Slots: 3, Env: s.bucket.env(),
		JobManagerFlags:  []string{"--etcd", strings.Join(addresses(s.members, "http://%s:2379"), ","), "--storage", bucketURL},
		TaskManagerFlags: []string{"--memory", "384MiB"},
	})
	for i, m := range s.hosts {
		m.disk = tmpfs.Mount(t, s.TaskManagers[i].DataDir, "size=192m")
	}
	t.Cleanup(s.keepLogs)
	t.Cleanup(s.lasting.mend)
	for _, m := range s.members {
		m.daemon = newMember(s, m)
	}
	for i, m := range s.managers {
		m.daemon, s.JobManagers[i].Prefix = weirDaemon{s.JobManagers[i]}, m.Prefix()
	}
	for i, m := range s.hosts {
		d := s.TaskManagers[i]
		m.daemon, d.Prefix, d.Flags = weirDaemon{d}, m.Prefix(), append(d.Flags, "--host", m.Address)
	}
	branches.Binary(t)
	s.began = time.Now()
	for _, m := range s.machines() {
		m.start()
	}
	s.AwaitTaskManagers(len(s.hosts))
	s.jobs = []*job{newJob(s, "heap"), newJob(s, "pebble")}
	s.awaitHealth()
	return s
}

func (s *site) machines() []*machine { return slices.Concat(s.members, s.managers, s.hosts) }

func addresses(machines []*machine, format string) (all []string) {
	for _, m := range machines {
		all = append(all, fmt.Sprintf(format, m.Address))
	}
	return all
}

func (s *site) note(format string, args ...any) {
	fmt.Printf("%s %6.1f  %s\n", time.Now().Format("15:04:05.000"), time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

// leader returns nil if no JobManager says at once that it leads.
func (s *site) leader() *machine {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	status, _ := s.Client.Cluster(ctx)
	if i := slices.Index(addresses(s.managers, "%s:6123"), status.GetLeader()); i >= 0 {
		return s.managers[i]
	}
	return nil
}

// awaitHealth demands that, with only lasting faults under way, every daemon is there and every job commits new output.
func (s *site) awaitHealth() {
	for _, m := range s.machines() {
		if !m.Running() {
			s.t.Fatalf("%s has exited by itself", m.Name)
		}
	}
	s.AwaitTaskManagers(len(s.hosts))
	for _, j := range s.jobs {
		j.noteOutput()
	}
	for _, j := range s.jobs {
		checkpoints := s.Status(j.name).CheckpointsCompleted
		status := s.Await(j.name, "new output", func(status *weirpb.JobStatus) bool {
			return status.State == weirpb.JobState_RUNNING && status.CheckpointsCompleted > checkpoints && j.noteOutput()
		})
		j.noteFailures(status)
	}
}

func (s *site) keepLogs() {
	if !s.t.Failed() || *logFolder == "" {
		return
	}
	logs, _ := filepath.Glob(filepath.Join(s.Dir, "*.log"))
	workerLogs, _ := filepath.Glob(filepath.Join(s.Dir, "*", "logs", "*", "*.log"))
	err := os.MkdirAll(*logFolder, 0o777)
	for _, path := range append(logs, workerLogs...) {
		if text, gone := os.ReadFile(path); gone == nil && err == nil {
			name := strings.ReplaceAll(strings.TrimPrefix(path, s.Dir+"/"), "/", "-")
			err = os.WriteFile(filepath.Join(*logFolder, name), text, 0o666)
		}
	}
	if err != nil {
		s.t.Errorf("keep the logs: %v", err)
	}
}

// A member is an etcd process.
type member struct {
	site   *site
	host   *machine
	cmd    *exec.Cmd
	exited chan struct{}
}

func newMember(s *site, host *machine) *member {
	m := &member{site: s, host: host}
	s.t.Cleanup(m.Kill)
	return m
}

func (m *member) start() {
	var peers []string
	for _, peer := range m.site.members {
		peers = append(peers, peer.Name+"=http://"+peer.Address+":2380")
	}
	dir, url := filepath.Join(m.site.Dir, m.host.Name), "http://"+m.host.Address
	log, err := os.OpenFile(dir+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		m.site.t.Fatalf("%v", err)
	}
	defer log.Close()
	cmd := m.host.Command(context.Background(), "setpriv", "--pdeathsig", "KILL", *etcdPath,
		"--name", m.host.Name, "--data-dir", dir, "--initial-cluster", strings.Join(peers, ","), "--pre-vote",
		"--listen-peer-urls", url+":2380", "--initial-advertise-peer-urls", url+":2380",
		"--listen-client-urls", url+":2379", "--advertise-client-urls", url+":2379")
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		m.site.t.Fatalf("start %s: %v", m.host.Name, err)
	}
	exited := make(chan struct{})
	m.cmd, m.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
}

func (m *member) Running() bool { return m.cmd != nil && cluster.Alive(m.cmd.Process.Pid) }

func (m *member) Signal(signal syscall.Signal) { _ = m.cmd.Process.Signal(signal) }

func (m *member) Kill() {
	if m.cmd != nil {
		m.Signal(syscall.SIGKILL)
		<-m.exited
	}
}
