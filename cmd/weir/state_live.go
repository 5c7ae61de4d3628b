package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/shell"
	"github.com/weirstream/weir/jobmanager"
	"github.com/weirstream/weir/jobmanager/readapi"
	"github.com/weirstream/weir/snapshot"
)

// getLive prints what a running job holds for the one key of a request, in the lines that a snapshot would give.
func getLive(ctx context.Context, g *globals, request *weirpb.ReadStateRequest) error {
	c, err := g.client()
	if err != nil {
		return err
	}
	defer c.Close()
	response, err := c.ReadState(ctx, request)
	if err != nil {
		return err
	}
	keyState := response.Keys[0]
	if len(keyState.Entries) == 0 {
		return holdsNothing(request.State, string(request.Keys[0]))
	}
	return printLines(snapshot.EntriesOf(request.State, response.Types.Kind, keyState))
}

func holdsNothing(state, key string) error {
	return fmt.Errorf("%s holds nothing for the key %s", state, shell.Quote(key))
}

func stateTokenCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token [JOB]",
		Short: "Print a token that can only read the keyed state of one job, or of all",
		Args:  cobra.MaximumNArgs(1),
	}
	life := lifetime(30 * day)
	cmd.Flags().Var(&life, "expires", "how long the token is good for, unless your credentials end sooner")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 1 && args[0] == "" { // An unset variable must not widen the token to every job.
			return wrongCall{errors.New("JOB is empty")}
		}
		return nil
	}
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		issued, err := c.ReadToken(ctx, append(args, "")[0], time.Now().Add(time.Duration(life)))
		if err != nil {
			return err
		}
		if !issued.Served {
			notef("the leading JobManager has no port that takes this token: start it with --reads HOST:PORT")
		}
		fmt.Println(issued.Token)
		return nil
	})
	return cmd
}

// listenForReads opens the port of --reads. The listener is nil if that is off.
func listenForReads(address string) (net.Listener, error) {
	if address == httpOff {
		return nil, nil
	}
	if err := checkAddress("--reads", address); err != nil {
		return nil, err
	}
	return listen("--reads", address)
}

// serveReads serves the HTTP call for reads until stop is called. A standby passes each read on to the leader.
func serveReads(port net.Listener, server *jobmanager.Server, config jobmanager.Config) (stop func()) {
	c := ownClient(config)
	read := func(ctx context.Context, issuer credentials.Caller, request *weirpb.ReadStateRequest) (*weirpb.ReadStateResponse, error) {
		if server.Leads() {
			return server.ReadState(ctx, request)
		}
		// The leader checks the issuer again, since a standby that has lost etcd misses revocations.
		response, err := c.ReadState(credentials.OnBehalfOf(ctx, issuer), request)
		if refusal, ok := client.StatusOf(err); ok {
			return nil, refusal.Err()
		} else if err != nil {
			return nil, status.Error(codes.Unavailable, err.Error())
		}
		return response, nil
	}
	serving, closeWires := context.WithCancel(context.Background())
	stopServing := serveHTTP(tls.NewListener(port, config.Credentials.ReadServerTLS()), readapi.New(serving, config.Credentials, read), config.Log.Named("reads"))
	return func() {
		stopServing()
		closeWires()
		_ = c.Close()
	}
}
