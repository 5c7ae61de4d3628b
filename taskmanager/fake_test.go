package taskmanager

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap/zaptest"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protodelim"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/credentials"
)

const patience = time.Minute

// TestMain makes the test binary stand in for a job.
func TestMain(m *testing.M) {
	if os.Getenv(weirpb.WorkerEnv) != "" {
		fakeWorker()
	}
	goleak.VerifyTestMain(m)
}

// surroundings is what a fake worker finds when it starts.
type surroundings struct {
	Init      *weirpb.Init
	Args, Env []string
	Dir       string
}

// fakeWorker reports its surroundings as a failure, does what its argument says, and commits whatever is complete.
func fakeWorker() {
	commands, events := bufio.NewReader(os.NewFile(3, "")), os.NewFile(4, "")
	found := surroundings{Init: &weirpb.Init{}, Args: os.Args, Env: os.Environ()}
	_ = protodelim.UnmarshalFrom(commands, found.Init)
	found.Dir, _ = os.Getwd()
	text, _ := json.Marshal(found)
	fmt.Println("hello")
	_, _ = protodelim.MarshalTo(events, &weirpb.Event{Event: &weirpb.Event_Failure{Failure: &weirpb.Failure{Message: string(text)}}})
	switch found.Init.Args[0] {
	case "hang":
		time.Sleep(time.Hour)
	case "crash":
		panic("not UTF-8: \xff")
	case "full", "full and old":
		ready := &weirpb.Ready{CanSuspend: found.Init.Args[0] == "full"}
		_, _ = protodelim.MarshalTo(events, &weirpb.Event{Event: &weirpb.Event_Ready{Ready: ready}})
		_, _ = protodelim.MarshalTo(events, &weirpb.Event{Event: &weirpb.Event_StageFull{StageFull: true}})
	case "ask":
		_, _ = protodelim.MarshalTo(events, &weirpb.Event{Event: &weirpb.Event_OutputWaits{OutputWaits: &weirpb.OutputWaits{}}})
	case "babble":
		_, _ = events.WriteString("\xff\xff\xff\x7f")
	}
	for command := (&weirpb.Command{}); protodelim.UnmarshalFrom(commands, command) == nil; {
		if c, ok := command.Command.(*weirpb.Command_Suspend); ok {
			_ = os.WriteFile(filepath.Join(found.Init.ScratchDir, fmt.Sprint("suspend-", c.Suspend)), nil, 0o600)
			continue
		}
		_, _ = protodelim.MarshalTo(events, &weirpb.Event{Event: &weirpb.Event_Committed{Committed: command.GetComplete()}})
	}
	os.Exit(0)
}

var testCredentials = sync.OnceValues(credentials.Generate)

// fakeJobManager hands each control stream to the test.
type fakeJobManager struct {
	weirpb.UnimplementedJobManagerServer
	t       *testing.T
	address string
	storage storage.Storage
	streams chan *fakeStream
	server  *grpc.Server
}

type fakeStream struct {
	t        *testing.T
	register *weirpb.Register
	reports  chan *weirpb.Report
	orders   chan *weirpb.Order
	end      chan error
	// joined tells whether the TaskManager spoke again after it registered, or hung up.
	joined chan bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFakeJobManager(t *testing.T) *fakeJobManager {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	f := &fakeJobManager{t: t, address: listener.Addr().String(), storage: storage.Memory(), streams: make(chan *fakeStream)}
	rules := credentials.Rules{}.With(credentials.Daemon, weirpb.JobManager_ServiceDesc, weirpb.Storage_ServiceDesc)
	server := must(testCredentials()).NewServer(rules, grpc.WaitForHandlers(true))
	weirpb.RegisterJobManagerServer(server, f)
	storage.Register(server, f.storage)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	f.server = server
	return f
}

func (f *fakeJobManager) Control(stream weirpb.JobManager_ControlServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	s := &fakeStream{f.t, first.GetRegister(), make(chan *weirpb.Report, 100), make(chan *weirpb.Order, 100), make(chan error, 1), make(chan bool, 1)}
	go func() {
		defer close(s.reports)
		report, err := stream.Recv()
		s.joined <- err == nil
		for ; err == nil; report, err = stream.Recv() {
			if report.GetHeartbeat() == nil && report.GetMirrors() == nil {
				s.reports <- report
			}
		}
	}()
	offer, heartbeat := f.streams, (<-chan time.Time)(nil)
	for {
		select {
		case offer <- s:
			offer = nil
		case order := <-s.orders:
			_ = stream.Send(order)
			heartbeat = time.Tick(weirpb.HeartbeatInterval)
		case <-heartbeat:
			_ = stream.Send(&weirpb.Order{Order: &weirpb.Order_Heartbeat{}})
		case err := <-s.end:
			return err
		case <-stream.Context().Done():
			return nil
		}
	}
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatalf("no %T came", value)
	}
	return value
}

// welcome waits until a TaskManager has joined. An answer may come just as the TaskManager gives up one try, so it answers every try.
func (f *fakeJobManager) welcome(term uint64) (s *fakeStream) {
	f.t.Helper()
	eventually(f.t, "a TaskManager to join", func() bool {
		s = f.answer(term)
		return receive(f.t, s.joined)
	})
	return s
}

// answer accepts the next TaskManager that registers.
func (f *fakeJobManager) answer(term uint64) *fakeStream {
	f.t.Helper()
	s := receive(f.t, f.streams)
	s.orders <- &weirpb.Order{Order: &weirpb.Order_Welcome{Welcome: &weirpb.Welcome{Term: term, Adopts: true}}}
	return s
}

// job stores the test binary, and returns the order to run it with an argument.
func (f *fakeJobManager) job(arg string) *weirpb.Start {
	binary := must(checkpoint.WriteObject(f.t.Context(), f.storage, "binary", must(os.ReadFile(must(os.Executable())))))
	return &weirpb.Start{Job: "job", Run: "run", Attempt: 1, Binary: binary, Args: []string{arg}, Subtasks: 1, HostSubtasks: 1}
}

// next returns the next report, or nil if the TaskManager hangs up.
func (s *fakeStream) next() *weirpb.Report {
	s.t.Helper()
	return receive(s.t, s.reports)
}

func (s *fakeStream) start(start *weirpb.Start) (pid int, found surroundings) {
	s.t.Helper()
	s.orders <- &weirpb.Order{Worker: 7, Order: &weirpb.Order_Start{Start: start}}
	started := s.next()
	if started.GetStarted() == nil || started.Worker != 7 {
		s.t.Fatalf("got %v, want Started", started)
	}
	if err := json.Unmarshal([]byte(s.next().GetEvent().GetFailure().GetMessage()), &found); err != nil {
		s.t.Fatal(err)
	}
	return int(started.GetStarted().Pid), found
}

func (s *fakeStream) stop() *weirpb.Exited {
	s.t.Helper()
	s.orders <- &weirpb.Order{Worker: 7, Order: &weirpb.Order_Stop{}}
	return s.next().GetExited()
}

// startDaemon returns the means to shut a TaskManager down, and where its result will be.
func startDaemon(t *testing.T, dir string, jobManagers ...string) (shutDown func(), result <-chan error) {
	return startWithConfig(t, Config{DataDir: dir, JobManagers: jobManagers})
}

func startWithConfig(t *testing.T, config Config) (shutDown func(), result <-chan error) {
	config.Credentials, config.Slots, config.Memory, config.Host, config.Log = must(testCredentials()), 4, 400<<20, "127.0.0.1", zaptest.NewLogger(t)
	daemon := must(Open(config))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		done <- daemon.Run(ctx)
		close(done)
	}()
	return cancel, done
}

// join starts a TaskManager that serves a fake leader until the test ends.
func join(t *testing.T) (f *fakeJobManager, s *fakeStream, dir string) {
	f, dir = newFakeJobManager(t), t.TempDir()
	shutDown, result := startDaemon(t, dir, f.address)
	s = f.welcome(1)
	t.Cleanup(func() {
		shutDown()
		s.orders <- &weirpb.Order{Order: &weirpb.Order_Released{}}
		if err := receive(t, result); err != nil {
			t.Error(err)
		}
	})
	return f, s, dir
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
