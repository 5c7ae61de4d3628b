package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/jobmanager"
	"github.com/weirstream/weir/jobmanager/dashboard"
	"github.com/weirstream/weir/jobmanager/metrics"
)

func uiCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Print a link to the dashboard",
		Long: "Print a link to the dashboard. For a week, whoever has the link has your role, up to operate, and acts in your name.\n" +
			"The link ends sooner if your credentials expire or are revoked.",
		Args: arguments(),
	}
	base := cmd.Flags().String("url", "", "the dashboard's `URL` as your browser reaches it (default: the leader's --http)")
	forMetrics := cmd.Flags().Bool("metrics-token", false, "print the bearer token for /metrics instead")
	readOnly := cmd.Flags().Bool("read-only", false, "print a link that can neither change a job nor read its state")
	cmd.MarkFlagsMutuallyExclusive("url", "metrics-token")
	cmd.MarkFlagsMutuallyExclusive("read-only", "metrics-token")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if u, err := url.Parse(*base); *base != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(*base, "?#")) {
			return wrongCallf("--url is %q: want one such as http://%s", *base, defaultHTTPAddress)
		}
		return nil
	}
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		d, err := c.Dashboard(ctx)
		token := d.GetToken()
		if *readOnly {
			token = d.GetReadOnlyToken()
		}
		switch {
		case err != nil:
			return err
		case token == "":
			return errors.New("the leading JobManager is of a release that has no read-only links: upgrade it")
		case *forMetrics:
			fmt.Println(d.MetricsToken)
		case *base == "" && d.Url == "":
			return errors.New("the leading JobManager was started with --http off: give it an address, or name a standby's dashboard with --url")
		default:
			// A browser sends the fragment to no server, so the token is in no log.
			fmt.Printf("%s/#token=%s\n", strings.TrimRight(cmp.Or(*base, d.Url), "/"), token)
		}
		return nil
	})
	return cmd
}

// serveDashboard serves all of a JobManager's HTTP until stop is called.
func serveDashboard(web net.Listener, server *jobmanager.Server, config jobmanager.Config) (stop func()) {
	c := ownClient(config)
	mux := healthChecks(server.Ready)
	mux.Handle("/", dashboard.New(dashboard.Config{
		Cluster: dashboardClient{c}, Metrics: metrics.Handler(server), Credentials: config.Credentials, Scratch: config.Scratch,
	}))
	stopServing := serveHTTP(web, mux, config.Log)
	return func() {
		stopServing()
		_ = c.Close()
	}
}

// ownClient returns a client that finds the leader by way of this process's JobManager.
func ownClient(config jobmanager.Config) *client.Client {
	return client.Sharing([]string{reachable(config.Listener, "127.0.0.1")}, config.Credentials)
}

// dashboardURL guesses where a browser finds a JobManager's HTTP port.
func dashboardURL(scheme string, web net.Listener, advertised string) string {
	host, _, _ := net.SplitHostPort(advertised)
	return scheme + "://" + reachable(web, cmp.Or(host, "127.0.0.1"))
}

// reachable returns a listener's address, with host in place of 0.0.0.0.
func reachable(listener net.Listener, host string) string {
	address := listener.Addr().(*net.TCPAddr)
	if !address.IP.IsUnspecified() {
		return address.String()
	}
	return net.JoinHostPort(host, strconv.Itoa(address.Port))
}

// dashboardClient keeps the dashboard's savepoints in the cluster's own storage.
type dashboardClient struct{ *client.Client }

func (c dashboardClient) Savepoint(ctx context.Context, job string, stop bool) (string, error) {
	return c.Client.Savepoint(ctx, job, client.SavepointOptions{Stop: stop})
}

func (c dashboardClient) Rescale(ctx context.Context, job string, parallelism, most uint32) (*weirpb.JobStatus, error) {
	return c.RescaleWith(ctx, job, client.RescaleOptions{Parallelism: parallelism, MaxParallelism: most})
}
