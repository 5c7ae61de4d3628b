package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/taskmanager"
)

// credentialsPatience lets a TaskManager start at the same moment as the JobManager that writes the credentials.
const credentialsPatience = 3 * time.Second

func taskManagerStartCommand(g *globals) *cobra.Command {
	var (
		daemon daemonFlags
		config taskmanager.Config
		ports  portRange
		slots  = count(runtime.GOMAXPROCS(0))
	)
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Offer this machine's slots to a cluster",
		Long:  "Offer this machine's slots to a cluster. On SIGTERM or Ctrl-C, running jobs are first moved at a checkpoint.",
		Args:  arguments(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			config.JobManagers, config.Slots, config.FirstPort, config.LastPort = g.jobManagers, int(slots), ports.first, ports.last
			if daemon.attached {
				config.Stdout = os.Stdout
			}
			if config.Log, err = daemon.begin(); err != nil {
				return err
			}
			if config.Credentials, err = awaitCredentials(cmd.Context(), g); err != nil {
				return err
			}
			t, err := openTaskManager(config, &daemon)
			if err != nil {
				return err
			}
			return t.Run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.Var(&slots, "slots", "how many parallel slices of jobs to run")
	flags.StringVar(&config.Host, "host", "127.0.0.1", "the `address` or name at which other TaskManagers reach this one")
	flags.Var(&ports, "ports", "the ports that workers listen on, one each (default: any)")
	flags.Var((*byteSize)(&config.Memory), "memory", "the memory that the slots share (default: half of the machine's)")
	flags.StringVar(&config.SecretsDir, "secrets", "", "the `folder` that stream.Secret reads from")
	daemon.define(cmd, "taskmanager-N")
	return cmd
}

// openTaskManager takes --data, or else the first default folder that no other TaskManager has.
func openTaskManager(config taskmanager.Config, daemon *daemonFlags) (t *taskmanager.TaskManager, err error) {
	for n := 1; ; n++ {
		if config.DataDir, err = daemon.dataDir(fmt.Sprintf("taskmanager-%d", n)); err != nil {
			return nil, err
		}
		if t, err = taskmanager.Open(config); daemon.data != "" || !errors.Is(err, datadir.ErrInUse) {
			return t, err
		}
	}
}

func awaitCredentials(ctx context.Context, g *globals) (*credentials.Credentials, error) {
	path, err := g.credentialsPath()
	if err != nil {
		return nil, err
	}
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < credentialsPatience; time.Sleep(10 * time.Millisecond) {
		if c, err := credentials.Load(path); !errors.Is(err, fs.ErrNotExist) {
			return c, err
		}
	}
	return nil, fmt.Errorf("there are no credentials at %s: start a JobManager on this machine first, "+
		"or copy a cluster's file there, or name it with --credentials", path)
}
