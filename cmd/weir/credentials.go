package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/internal/credentials"
)

const day = 24 * time.Hour

// defaultLifetimes has the roles that can be issued. A daemon's is long, since its end stops jobs.
var defaultLifetimes = map[credentials.Role]time.Duration{
	credentials.View: 90 * day, credentials.Operate: 90 * day, credentials.Deploy: 90 * day, credentials.Daemon: 3650 * day,
}

func credentialsCommand(g *globals) *cobra.Command {
	return group("credentials", "Manage who may use a cluster",
		credentialsInitCommand(g), credentialsIssueCommand(g), credentialsListCommand(g), credentialsRevokeCommand(g), credentialsRotateCommand(g))
}

func credentialsInitCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a new cluster's credentials, unless the file exists",
		Long:  "Write a new cluster's credentials, unless the file exists, and print its path.\nWhoever holds the file can do everything on the cluster.",
		Args:  arguments(),
		RunE: func(*cobra.Command, []string) error {
			path, err := g.credentialsPath()
			if err != nil {
				return err
			}
			if _, err := os.Stat(path); err == nil {
				notef("the file exists, and is left as it is")
			}
			if _, err := credentials.ReadOrCreate(path); err != nil {
				return err
			}
			fmt.Println(path)
			return nil
		},
	}
}

func credentialsIssueCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "issue NAME",
		Short: "Write credentials for a person, a service or a TaskManager",
		Long: "Write credentials for a person, a service or a TaskManager, and print the file's path. The roles are:\n\n" +
			"  view     see jobs, their logs and the audit log\n" +
			"  operate  also read state, and stop, resume, rescale and roll back jobs\n" +
			"  deploy   also run new code, edit state, and delete jobs\n" +
			"  daemon   run a TaskManager, and nothing else\n\n" +
			"A job can read its TaskManager's credentials. So before you give out the role deploy, give the TaskManagers the role daemon.",
		Args: arguments("NAME"),
	}
	role := cmd.Flags().String("role", "", "the holder's `role`: view, operate, deploy or daemon")
	to := cmd.Flags().String("to", "", "the `file` to write (default: NAME.pem)")
	var life lifetime
	cmd.Flags().Var(&life, "expires", "how long the credentials are good for, such as 12h or 365d (default: 90d, and 3650d for a daemon)")
	ifMissing := cmd.Flags().Bool("if-missing", false, "do nothing if the file exists, for a script that runs at every start")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if defaultLifetimes[credentials.Role(*role)] == 0 {
			return wrongCallf("--role is %q: want view, operate, deploy or daemon", *role)
		}
		return nil
	}
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		// A name with a slash is refused, and must not make a folder first.
		path := cmp.Or(*to, strings.ReplaceAll(args[0], "/", "_")+".pem")
		if _, err := os.Stat(path); err == nil && *ifMissing {
			fmt.Println(path)
			return nil
		}
		expires := time.Now().Add(cmp.Or(time.Duration(life), defaultLifetimes[credentials.Role(*role)]))
		grant, err := c.IssueCredentials(ctx, path, args[0], *role, expires)
		if err == nil {
			notef("%s has the role %s until %s", grant.Name, grant.Role, utc(grant.Expires))
			fmt.Println(path)
		}
		return err
	})
	return cmd
}

func credentialsListCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List who has credentials, with their roles and expiry", Args: arguments()}
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		grants, err := c.Grants(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSONList(grants)
		}
		t := newTable("NAME", "ROLE", "ID", "STATE")
		for _, grant := range grants {
			t.row(grant.Name, grant.Role, grant.Id, describeGrant(grant))
		}
		t.flush()
		return nil
	})
	return cmd
}

func describeGrant(grant *weirpb.Grant) string {
	switch {
	case grant.Revoked != nil:
		return "revoked " + utc(grant.Revoked)
	case grant.Expires == nil:
		return "never expires"
	case credentials.InForce(grant):
		return "expires " + utc(grant.Expires)
	}
	return "expired " + utc(grant.Expires)
}

func credentialsRevokeCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME|ID",
		Short: "End credentials, with their open connections, dashboard links and tokens",
		Args:  arguments("NAME or ID"),
	}
	force := cmd.Flags().Bool("force", false, "also cut off the daemons that still use them, which restarts their jobs")
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		revoked, err := c.RevokeCredentials(ctx, args[0], *force)
		for _, grant := range revoked {
			notef("revoked the %s credentials %s of %s", grant.Role, grant.Id, grant.Name)
		}
		return err
	})
	return cmd
}

func credentialsRotateCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "rotate FILE",
		Short: "Write the cluster's next credentials, to replace its own with no job stopped",
		Long:  "Write the cluster's next credentials to FILE, and print the id of the present ones.\nBoth are admitted until you revoke that id.",
		Args:  arguments("FILE"),
		RunE: g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			former, err := c.RotateCredentials(ctx, args[0])
			if err != nil {
				return err
			}
			notef("The cluster now admits both files. To finish:\n"+
				"  1. Put %s in place of the present file, on the JobManagers first, and then wherever else that is. No daemon needs a restart.\n"+
				"  2. Make new dashboard links, metrics tokens and read tokens. The present ones end with the next step.\n"+
				"  3. weir credentials revoke %s", args[0], former)
			fmt.Println(former)
			return nil
		}),
	}
}

// readDaemonCredentials reads the file of a daemon, which needs a role.
func readDaemonCredentials(path, daemon string, role credentials.Role) (*credentials.Credentials, error) {
	c, err := credentials.Read(path)
	if err == nil && !c.Role().Includes(role) {
		return nil, fmt.Errorf("%s has the role %s, and a %s needs the role %s: name another file with --credentials", path, c.Role(), daemon, role)
	}
	return c, err
}

// lifetime is a flag such as 12h or 90d.
type lifetime time.Duration

func (*lifetime) Type() string { return "duration" }

func (l *lifetime) String() string {
	if d := time.Duration(*l); d == 0 || d%day != 0 {
		return d.String()
	}
	return fmt.Sprintf("%dd", time.Duration(*l)/day)
}

func (l *lifetime) Set(text string) error {
	d, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		d = time.Duration(days) * day
	}
	if err != nil || d < time.Second {
		return errors.New("want a second or more, such as 12h or 90d")
	}
	*l = lifetime(d)
	return nil
}
