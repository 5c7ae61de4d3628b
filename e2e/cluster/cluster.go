package cluster

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/internal/credentials"
)

// Options describe a cluster.
type Options struct {
	// JobManagers defaults to 1. More need --etcd and --storage in JobManagerFlags.
	JobManagers int
	// JobManagerAddresses, if set, stand in for that many free loopback ports.
	JobManagerAddresses []string
	// TaskManagers is how many [Start] starts, each with Slots slots, by default 1.
	TaskManagers, Slots               int
	JobManagerFlags, TaskManagerFlags []string
	// Env is added to the environment of every process, as KEY=VALUE.
	Env []string
}

// Cluster is a set of daemons, and the means to command and watch them.
// Its methods end the test when something goes wrong.
type Cluster struct {
	// Dir holds the daemons' folders and logs, and is where they and commands run.
	Dir string
	// Credentials is the path of the PEM file.
	Credentials  string
	JobManagers  []*Daemon
	TaskManagers []*Daemon
	Client       *client.Client

	t       T
	options Options
	env     []string
}

// Start returns a cluster whose TaskManagers have all joined.
func Start(t T, options Options) *Cluster {
	t.Helper()
	c := New(t, options)
	for _, d := range slices.Concat(c.JobManagers, c.TaskManagers) {
		d.Start()
	}
	c.AwaitTaskManagers(len(c.TaskManagers))
	return c
}

// New prepares a cluster and its daemons, and starts none of them.
func New(t T, options Options) *Cluster {
	t.Helper()
	Binary(t, "cmd/weir")
	dir := t.TempDir()
	c := &Cluster{t: t, options: options, Dir: dir, Credentials: filepath.Join(dir, "credentials.pem")}
	err := credentials.Create(c.Credentials)
	if err != nil {
		t.Fatalf("%v", err)
	}
	addresses := slices.Clone(options.JobManagerAddresses)
	for len(addresses) < cmp.Or(options.JobManagers, 1) {
		addresses = append(addresses, FreeAddress(t))
	}
	c.env = slices.Concat(foreignEnvironment(), []string{
		"WEIR_CREDENTIALS=" + c.Credentials,
		"WEIR_JOBMANAGER=" + strings.Join(addresses, ","),
		"WEIR_HTTP=off",
		"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(dir, "race"),
		"AWS_EC2_METADATA_DISABLED=true",
	}, options.Env)
	for i, address := range addresses {
		d := c.newDaemon("jobmanager", i, append([]string{"--listen", address}, options.JobManagerFlags...))
		d.Address = address
		c.JobManagers = append(c.JobManagers, d)
	}
	c.Connect()
	t.Cleanup(c.close)
	for range options.TaskManagers {
		c.NewTaskManager()
	}
	return c
}

// Connect replaces Client by one with the present contents of the credentials file.
func (c *Cluster) Connect() {
	c.t.Helper()
	var addresses []string
	for _, d := range c.JobManagers {
		addresses = append(addresses, d.Address)
	}
	next, err := client.New(addresses, c.Credentials)
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	if c.Client != nil {
		c.Client.Close()
	}
	c.Client = next
}

// foreignEnvironment is this process's, less what would lead a test to somebody's real cluster or bucket.
func foreignEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "WEIR_") || strings.HasPrefix(setting, "AWS_")
	})
}

// NewTaskManager adds a TaskManager, with more flags than the cluster's, and does not start it.
func (c *Cluster) NewTaskManager(flags ...string) *Daemon {
	slots := []string{"--slots", strconv.Itoa(cmp.Or(c.options.Slots, 1))}
	d := c.newDaemon("taskmanager", len(c.TaskManagers), slices.Concat(slots, c.options.TaskManagerFlags, flags))
	c.TaskManagers = append(c.TaskManagers, d)
	return d
}

// TaskManager returns the one that has an id, as a job's status gives it.
func (c *Cluster) TaskManager(id string) *Daemon {
	c.t.Helper()
	i := slices.IndexFunc(c.TaskManagers, func(d *Daemon) bool { return d.ID() == id })
	if i < 0 {
		c.t.Fatalf("there is no TaskManager %q", id)
	}
	return c.TaskManagers[i]
}

func (c *Cluster) close() {
	c.Client.Close()
	daemons := slices.Concat(c.JobManagers, c.TaskManagers)
	for _, d := range daemons {
		d.Kill()
	}
	races, _ := filepath.Glob(filepath.Join(c.Dir, "race.*"))
	for _, path := range races {
		c.t.Errorf("a process had a data race:\n%s", tail(path))
	}
	for _, d := range daemons {
		if log := d.Log(); strings.Contains(log, "\ngoroutine ") {
			c.t.Errorf("%s crashed:\n%s", d.Name, log)
		}
	}
	if !c.t.Failed() {
		return
	}
	for _, d := range daemons {
		workerLogs, _ := filepath.Glob(filepath.Join(d.DataDir, "logs", "*", "*.log"))
		for _, path := range append([]string{d.logPath}, workerLogs...) {
			c.t.Logf("==> %s <==\n%s", strings.TrimPrefix(path, c.Dir+"/"), tail(path))
		}
	}
}

func tail(path string) []byte {
	text, _ := os.ReadFile(path)
	return text[max(len(text)-6<<10, 0):]
}

var givenPorts sync.Map

// FreeAddress returns a loopback address that nothing listens on. Its port lies
// below those that the system hands out, so it stays free while its daemon restarts.
func FreeAddress(t T) string {
	t.Helper()
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(12000))
		if _, given := givenPorts.LoadOrStore(address, true); given {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
	t.Fatalf("found no free port")
	return ""
}
