package main

import (
	"os"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/taskmanager"
)

// credentialsPatience is how long a TaskManager waits for a JobManager to write the credentials.
const credentialsPatience = 3 * time.Second

func taskManagerStartCommand(g *globals) *cobra.Command {
	var (
		daemon   daemonFlags
		config   taskmanager.Config
		ports    portRange
		http     string
		echoLogs bool
		slots    = count(runtime.GOMAXPROCS(0))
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
			if echoLogs {
				config.Stderr = os.Stderr
			}
			config.Log, err = daemon.begin()
			if err != nil {
				return err
			}
			path, err := g.awaitCredentials(credentialsPatience)
			if err != nil {
				return err
			}
			config.Credentials, err = readDaemonCredentials(path, "TaskManager", credentials.Daemon)
			if err != nil {
				return err
			}
			web, err := listenHTTP(http)
			if err != nil {
				return err
			}
			var t *taskmanager.TaskManager
			err = daemon.takeFreeDataDir("taskmanager", func(dir string) (err error) {
				config.DataDir = dir
				t, err = taskmanager.Open(config)
				return err
			})
			if err != nil {
				return err
			}
			if web != nil {
				defer serveHTTP(web, healthChecks(t.Ready), config.Log)()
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
	flags.BoolVar(&config.NoMirrors, "no-mirrors", false, "keep no state here for subtasks that run elsewhere")
	flags.StringVar(&http, "http", httpOff, "the `address` to serve health checks on")
	daemon.define(cmd, "taskmanager-N")
	flags.BoolVar(&echoLogs, "echo-logs", false, "")
	flags.Lookup("echo-logs").Hidden = true // For `weir run --logs`.
	return cmd
}
