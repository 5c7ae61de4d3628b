//go:build deploy

package deploy

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/netns"
)

var (
	isolate = flag.Bool("isolate", false, "run in a new network namespace, as TestVMs must")
	debian  = flag.String("debian", "", "a folder with a Debian system, for the VMs to boot")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *isolate {
		netns.Isolate()
	}
	os.Exit(m.Run())
}

func TestVMs(t *testing.T) {
	network := netns.New(t)
	s := newShell(t, testdata(t, "laptop"))
	s.follow("From an archive")
	s.run(`mkdir ~/vms vms && cd vms && cp "$WEIR"/dist/weir-*-linux-` + runtime.GOARCH + `.tar.gz .`)
	vms := []*vm{boot(s, network, "vm1"), boot(s, network, "vm2"), boot(s, network, "vm3")}

	s.follow("Set them up")
	cluster.Eventually(t, "three TaskManagers", func() bool { return len(s.cluster().TaskManagers) == len(vms) })
	s.run(`ssh "${vms[0]}" 'systemd-analyze verify --man=no /etc/systemd/system/weir-*.service 2>&1 | { ! grep . >&2; }'`)

	s.follow("Run a job")
	if job := s.awaitCheckpoint("ledger"); len(job.TaskManagers) != len(vms) {
		t.Fatalf("the job runs on %v, want every VM", job.TaskManagers)
	}
	checkPorts(s, vms)
	s.run(`ssh "${vms[0]}" 'for secret in /etc/weir/cluster.pem /var/lib/weir/jobmanager; do
		test -e $secret && ! sudo -u weir test -r $secret || { echo "jobs can read $secret" >&2; exit 1; }; done'`)

	job := s.status("ledger")
	s.run(`ssh "${vms[1]}" systemctl kill --signal KILL --kill-whom main weir-taskmanager`)
	job = s.awaitRecovery("ledger", job)
	cluster.Eventually(t, "systemd to restart the TaskManager", func() bool { return len(s.cluster().TaskManagers) == len(vms) })
	vms[2].cutPower()
	s.awaitRecovery("ledger", job)
	s.follow("Restart a daemon")
	s.run(`for _ in {1..60}; do weir jobs && break; done`)

	s.run("weir wait ledger")
	checkBalances(s)
}

func testdata(t *testing.T, name string) string {
	return filepath.Join(cluster.Root(t), "e2e", "deploy", "testdata", name)
}

// A vm is a container with its own systemd, disks and network, which the shell reaches by ssh.
type vm struct {
	*netns.Host
	cutPower func()
}

func boot(s *shell, network *netns.Network, name string) *vm {
	t, host := s.t, network.Host(name)
	cmd := host.Command(context.Background(), "unshare", "--mount", testdata(t, "vm/boot"), name, *debian)
	cmd.Stderr = os.Stderr
	in, _ := cmd.StdinPipe() // Start fails if these have.
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	v := &vm{host, sync.OnceFunc(func() {
		in.Close()
		_ = cmd.Wait()
	})}
	t.Cleanup(v.cutPower)
	var systemd string
	if _, err := fmt.Fscanln(out, &systemd); err != nil {
		t.Fatalf("%s did not boot: %v", name, err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := exec.Command("nsenter", "--target", systemd, "--all", "journalctl", "--unit", "weir-*").Output()
			t.Logf("the journal of %s:\n%s", name, journal)
		}
	})
	s.run(fmt.Sprintf(`echo %[1]s > ~/vms/%[2]s; ssh %[2]s 'echo 127.0.1.1 $(uname -n) >>/etc/hosts; systemctl is-system-running --wait'`, systemd, host.Address))
	return v
}

var (
	portRow   = regexp.MustCompile(`(?m)^\| (\d+)(?:-(\d+))? \| ([^|]+) \|`)
	listening = regexp.MustCompile(`(?m)^LISTEN +\d+ +\d+ +(\S+):(\d+) `)
)

// checkPorts wants each VM to listen on just what the table of ports says.
func checkPorts(s *shell, vms []*vm) {
	for i, v := range vms {
		sockets := s.run("ssh " + v.Address + " ss --listening --tcp --numeric --no-header")
		unlisted := listening.FindAllStringSubmatch(sockets, -1)
		for _, row := range portRow.FindAllStringSubmatch(section(s.t, "Three VMs"), -1) {
			if i > 0 && strings.Contains(row[3], "first") {
				continue
			}
			first, _ := strconv.Atoi(row[1])
			last, _ := strconv.Atoi(cmp.Or(row[2], row[1]))
			before := len(unlisted)
			unlisted = slices.DeleteFunc(unlisted, func(socket []string) bool {
				port, _ := strconv.Atoi(socket[2])
				return first <= port && port <= last && (socket[1] == "127.0.0.1") == strings.Contains(row[3], "loopback")
			})
			if len(unlisted) == before {
				s.t.Errorf("nothing on %s matches %s:\n%s", v.Name, row[0], sockets)
			}
		}
		if len(unlisted) > 0 {
			s.t.Errorf("%s listens on ports that the table lacks: %v", v.Name, unlisted)
		}
	}
}

// checkBalances compares the job's last state with the sums of the payments that it makes up.
func checkBalances(s *shell) {
	count, _ := strconv.Atoi(regexp.MustCompile(`--count (\d+)`).FindStringSubmatch(commands(s.t, "Run a job"))[1])
	got, want := make(map[string]int), make(map[string]int)
	for n := 1; n <= count; n++ {
		want[[]string{"west", "north", "south"}[n%3]] += 100 * n
	}
	for line := range strings.Lines(s.run("weir state dump ledger balances")) {
		var entry struct {
			Key   string
			Value int
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			s.t.Fatal(err)
		}
		got[entry.Key] = entry.Value
	}
	if !maps.Equal(got, want) {
		s.t.Errorf("the balances are %v, want %v", got, want)
	}
}
