package worker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protodelim"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// closeTimeout is how long operators have to close before the process exits without them.
const closeTimeout = 1500 * time.Millisecond

// Process is a job binary that a TaskManager has started.
type Process struct {
	init     *weirpb.Init
	commands *bufio.Reader

	mu     sync.Mutex
	events *os.File
}

// Attach returns the process, or nil if no TaskManager started it. It puts the
// job's arguments in os.Args, so it must be called before any flag is parsed.
func Attach() *Process {
	if os.Getenv(weirpb.WorkerEnv) == "" {
		return nil
	}
	// A program that the job starts is no worker, and must not keep the pipes open.
	_ = os.Unsetenv(weirpb.WorkerEnv)
	syscall.CloseOnExec(3)
	syscall.CloseOnExec(4)
	// Ctrl-C reaches a terminal's whole process group. The TaskManager decides when a worker ends.
	signal.Ignore(os.Interrupt)

	p := &Process{init: &weirpb.Init{}, commands: bufio.NewReader(os.NewFile(3, "commands")), events: os.NewFile(4, "events")}
	if err := protodelim.UnmarshalFrom(p.commands, p.init); err != nil {
		fmt.Fprintf(os.Stderr, "%s is set, but no TaskManager is there: %v\n", weirpb.WorkerEnv, err)
		os.Exit(1)
	}
	os.Args = append(os.Args[:1:1], p.init.Args...)
	return p
}

// Serve plans the job, and runs its share of an attempt until the TaskManager hangs up.
func (p *Process) Serve(plan func() (*task.Graph, error), log *zap.Logger) {
	ctx, cancel := context.WithCancel(context.Background())
	commands, served := make(chan *weirpb.Command), make(chan struct{})
	go func() {
		defer close(served)
		if err := p.serve(ctx, plan, commands, log); err != nil {
			p.send(&weirpb.Event{Event: &weirpb.Event_Failure{Failure: task.FailureOf(err)}})
		}
	}()
	for {
		command := &weirpb.Command{}
		if protodelim.UnmarshalFrom(p.commands, command) != nil {
			break
		}
		select {
		case commands <- command:
		case <-served:
		}
	}
	cancel()
	select {
	case <-served:
	case <-time.After(closeTimeout):
		log.Warn("an operator did not return in time, so the worker exits without it")
	}
}

func (p *Process) serve(ctx context.Context, plan func() (*task.Graph, error), commands <-chan *weirpb.Command, log *zap.Logger) error {
	graph, err := plan()
	if err != nil {
		return task.Fatal(err)
	}
	creds, err := p.credentials()
	if err != nil {
		return task.Fatal(err)
	}
	conn, err := creds.Dial(p.init.Jobmanager)
	if err != nil {
		return task.Fatal(err)
	}
	defer conn.Close()
	conn.Connect()
	listener, address, err := p.listen()
	if err != nil {
		return task.HostError{Err: &task.Error{Kind: weirpb.Failure_RETRYABLE, Err: err}}
	}
	reads := &stateServer{}
	mesh := network.Listen(listener, address, creds, reads.register)
	defer mesh.Close()
	p.send(&weirpb.Event{Event: &weirpb.Event_Ready{Ready: &weirpb.Ready{Protocol: weirpb.Protocol, Plan: graph.Plan.Proto, Address: address, CanSuspend: true, Follows: true}}})

	config := Config{
		Graph: graph, Mesh: mesh, Served: storage.Remote(conn),
		ScratchDir: p.init.ScratchDir, CopiesDir: p.init.CopiesDir, SecretsDir: p.init.SecretsDir,
		Memory: p.init.Memory, HostLimit: p.init.HostLimit, SetMemoryLimit: debug.SetMemoryLimit,
		Now: time.Now, Log: log, Send: p.send,
	}
	var attempt *Attempt
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	accessChanged := make(chan struct{}, 1)
	running.Go(func() { p.renewConnections(ctx, creds, accessChanged) })
	for {
		select {
		case <-ctx.Done():
			return nil
		case command := <-commands:
			if request := command.GetProfile(); request != nil {
				running.Go(func() { p.send(profile(ctx, request)) })
			} else if access := command.GetAccess(); access != nil {
				if err := creds.SetWorkerAccess(access); err != nil {
					return err
				}
				select {
				case accessChanged <- struct{}{}:
				default:
				}
			} else if deploy := command.GetDeploy(); deploy != nil && attempt == nil {
				clock, err := startClock(deploy, func(err error) { attempt.tally.fail(task.FailureOf(err)) })
				if err != nil {
					return err
				}
				config.Deploy, config.Now = deploy, clock.Now
				attempt = NewAttempt(config)
				reads.attempt.Store(attempt)
				running.Go(func() { attempt.Run(ctx) })
			} else if attempt != nil {
				attempt.Handle(command)
			} else if follow := command.GetFollow(); follow != nil && config.Followers == nil {
				followers := NewFollowers(config, follow)
				config.Followers = followers
				running.Go(func() { followers.Run(ctx) })
			} else if next := command.GetFollowNext(); next != nil && config.Followers != nil {
				config.Followers.Add(next)
			}
		}
	}
}

// listen takes the first free port of the TaskManager's range.
func (p *Process) listen() (listener net.Listener, address string, err error) {
	for port := p.init.FirstPort; port <= p.init.LastPort; port++ {
		listener, err = net.Listen("tcp", net.JoinHostPort(p.init.Host, strconv.Itoa(int(port))))
		if err == nil {
			return listener, net.JoinHostPort(p.init.Host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return nil, "", err
		}
	}
	return nil, "", fmt.Errorf("no port from %d to %d is free on %s: widen the TaskManager's --ports", p.init.FirstPort, p.init.LastPort, p.init.Host)
}

func (p *Process) send(event *weirpb.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = protodelim.MarshalTo(p.events, event) // If the TaskManager is gone, the commands end too.
}
