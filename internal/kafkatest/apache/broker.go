package apache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// clusterID may be any 16 bytes in base64.
	clusterID = "d2Vpci10ZXN0LWJyb2tlcg"
	// startLimit allows for a badly loaded machine.
	startLimit = 5 * time.Minute
)

// Broker is one process of a cluster. Only one goroutine at a time may start, kill or freeze it.
type Broker struct {
	ID int32

	dir       string
	jvm       []string
	addresses map[Protocol]string

	// process is nil until the first start. exited is closed when it has ended.
	process *os.Process
	exited  chan struct{}
}

// Address returns where the broker listens with a protocol, as host:port.
func (b *Broker) Address(protocol Protocol) string { return b.addresses[protocol] }

// Pid returns the id of the broker's latest process.
func (b *Broker) Pid() int { return b.process.Pid }

// PartitionDir returns the folder that holds the broker's copy of a partition.
func (b *Broker) PartitionDir(topic string, partition int32) string {
	return filepath.Join(b.dir, "data", fmt.Sprintf("%s-%d", topic, partition))
}

// Log returns what the broker's latest process has logged.
func (b *Broker) Log() []byte {
	log, _ := os.ReadFile(b.logFile()) // There is none before the first start.
	return log
}

func (b *Broker) logFile() string        { return filepath.Join(b.dir, "log") }
func (b *Broker) propertiesFile() string { return filepath.Join(b.dir, "server.properties") }

func (b *Broker) java(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "java", slices.Concat(b.jvm, args)...)
	cmd.Dir, cmd.SysProcAttr = b.dir, dieWithParent()
	return cmd
}

// format writes the broker's properties, and prepares its data folder.
func (b *Broker) format(ctx context.Context, properties []string) error {
	if err := os.Mkdir(b.dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(b.propertiesFile(), []byte(strings.Join(properties, "\n")), 0o600); err != nil {
		return err
	}
	output, err := b.java(ctx, "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", b.propertiesFile()).CombinedOutput()
	if err != nil {
		return fmt.Errorf("format the storage of Kafka broker %d, which needs Java 17: %w\n%s", b.ID, err, lastPart(output))
	}
	return nil
}

// Start starts a broker that was killed, on its old data and ports, and waits until it serves.
// That takes most of the cluster, so start several at once if most are down.
func (b *Broker) Start(ctx context.Context) error {
	log, err := os.Create(b.logFile())
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := b.java(context.WithoutCancel(ctx), "kafka.Kafka", b.propertiesFile()), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	b.process, b.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // It ends only by a signal, or with an error that is in its log.
	}()
	if err := b.awaitStart(ctx); err != nil {
		b.Kill()
		return fmt.Errorf("start Kafka broker %d: %w\n%s", b.ID, err, lastPart(b.Log()))
	}
	return nil
}

// awaitStart reads the broker's own log, since whatever answers on its port may be another test's.
func (b *Broker) awaitStart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for !bytes.Contains(b.Log(), []byte("Kafka Server started")) {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-b.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func lastPart(log []byte) []byte { return log[max(len(log)-4000, 0):] }

// Kill ends the broker with SIGKILL, if it runs, and waits until it is gone.
func (b *Broker) Kill() {
	if b.process != nil {
		_ = b.process.Kill() // It fails only if the process has ended.
		<-b.exited
	}
}

// Freeze stops the broker with SIGSTOP. Its ports still take connections, and nothing answers on them.
func (b *Broker) Freeze() error { return b.process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen broker go on.
func (b *Broker) Thaw() error { return b.process.Signal(syscall.SIGCONT) }
