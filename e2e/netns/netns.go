// Package netns gives a test program hosts of its own on one Linux machine, and
// cuts the links between them.
//
// The program first moves into a new network namespace, where it makes a bridge.
// Each host is another namespace on that bridge. None has a name or a link to
// the machine's own network, so each is gone as soon as its processes are. It
// needs ip, unshare and nsenter, and root or user namespaces.
//
//	func main() {
//		netns.Isolate()
//		cluster.Main(func(t cluster.T) {
//			network := netns.New(t)
//			a, b := network.Host("a"), network.Host("b")
//			daemon.Prefix = a.Prefix()
//			a.Cut(b.Address)
package netns

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/weirstream/weir/e2e/cluster"
)

const (
	// outerVariable names the namespace that the program has left.
	outerVariable = "NETNS_OUTER"
	// The addresses are from the block that is reserved for documentation.
	subnet = "192.0.2."
	// nobody is a hardware address that no host has.
	nobody = "02:00:00:00:de:ad"
)

// Isolate starts the program again, in new network and mount namespaces, and returns
// there. Call it first in main or TestMain.
func Isolate() {
	if isolated() {
		return
	}
	args := []string{"unshare", "--net", "--mount"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-root-user")
	}
	self, err := os.Executable()
	var unshare string
	if err == nil {
		unshare, err = exec.LookPath(args[0])
	}
	if err == nil {
		err = os.Setenv(outerVariable, namespaceOf("self"))
	}
	if err == nil {
		err = syscall.Exec(unshare, slices.Concat(args, []string{self}, os.Args[1:]), os.Environ())
	}
	fmt.Fprintln(os.Stderr, "cannot move into a network namespace:", err)
	os.Exit(1)
}

func isolated() bool {
	outer := os.Getenv(outerVariable)
	return outer != "" && outer != namespaceOf("self")
}

func namespaceOf(process string) string {
	id, _ := os.Readlink("/proc/" + process + "/ns/net")
	return id
}

// Network is the bridge in the program's own namespace. A program has one at a time.
type Network struct {
	t         cluster.T
	addresses int
}

// New makes the bridge, which lasts as long as the test.
func New(t cluster.T) *Network {
	t.Helper()
	if !isolated() {
		t.Fatalf("call netns.Isolate first, so that the machine's own network is left alone")
	}
	n := &Network{t: t}
	ip(t, nil, "link set dev lo up", "link add name hub address 02:00:00:00:00:01 type bridge", "link set dev hub up")
	t.Cleanup(func() { ip(t, nil, "link delete dev hub") })
	n.Address()
	return n
}

// Address gives the program one more address that hosts can reach it at. The first, which
// it has from the start, is the one that it calls them from.
func (n *Network) Address() string {
	address := n.next()
	ip(n.t, nil, "address add "+address+"/24 dev hub")
	return address
}

func (n *Network) next() string {
	n.addresses++
	return subnet + strconv.Itoa(n.addresses)
}

// Host is a network namespace with one address.
type Host struct {
	Name, Address string

	t cluster.T
	// holder is a process that keeps the namespace alive until the program closes its input.
	holder string
}

// Host adds a host. The test fails if a process is still in it at the end.
func (n *Network) Host(name string) *Host {
	t := n.t
	t.Helper()
	holder := exec.Command("unshare", "--net", "cat")
	holder.Stderr, holder.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	in, _ := holder.StdinPipe() // Start fails if these have.
	out, _ := holder.StdoutPipe()
	if err := holder.Start(); err != nil {
		t.Fatalf("make host %s: %v", name, err)
	}
	h := &Host{Name: name, Address: n.next(), t: t, holder: strconv.Itoa(holder.Process.Pid)}
	t.Cleanup(func() {
		for _, pid := range h.Processes() {
			t.Errorf("process %d is left over on host %s", pid, name)
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		in.Close()
		_ = holder.Wait()
	})
	// Once cat has echoed a byte, it is in its namespace.
	_, _ = in.Write([]byte{0})
	if _, err := io.ReadFull(out, make([]byte, 1)); err != nil {
		t.Fatalf("make host %s: %v", name, err)
	}
	port := "port" + h.holder
	ip(t, nil, "link add name "+port+" type veth peer name eth0 netns "+h.holder, "link set dev "+port+" master hub up")
	ip(t, h.Prefix(), "link set dev lo up", "address add "+h.Address+"/24 dev eth0", "link set dev eth0 up")
	return h
}

// Prefix returns a command that replaces itself with its arguments, on the host.
func (h *Host) Prefix() []string { return []string{"nsenter", "--net=/proc/" + h.holder + "/ns/net"} }

// Command returns a command that runs on the host.
func (h *Host) Command(ctx context.Context, args ...string) *exec.Cmd {
	args = append(h.Prefix(), args...)
	return exec.CommandContext(ctx, args[0], args[1:]...)
}

// Processes returns the ids of all that run on the host.
func (h *Host) Processes() (pids []int) {
	namespace := namespaceOf(h.holder)
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		if process := filepath.Base(path); process != h.holder && namespace != "" && namespaceOf(process) == namespace {
			pid, _ := strconv.Atoi(process)
			pids = append(pids, pid)
		}
	}
	return pids
}

// Cut loses all that the host sends to some addresses, with no error at either
// end. What comes from them still arrives.
func (h *Host) Cut(addresses ...string) {
	h.t.Helper()
	h.neighbours(addresses, "lladdr "+nobody+" nud permanent")
}

// Mend undoes [Host.Cut].
func (h *Host) Mend(addresses ...string) {
	h.t.Helper()
	h.neighbours(addresses, "nud none")
}

func (h *Host) neighbours(addresses []string, setting string) {
	commands := make([]string, len(addresses))
	for i, address := range addresses {
		commands[i] = "neighbour replace " + address + " dev eth0 " + setting
	}
	ip(h.t, h.Prefix(), commands...)
}

func ip(t cluster.T, prefix []string, commands ...string) {
	t.Helper()
	args := append(prefix, "ip", "-batch", "-")
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("ip %s: %v: %s", strings.Join(commands, "; "), err, bytes.TrimSpace(output))
	}
}
