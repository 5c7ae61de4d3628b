package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

const readyPatience = 5 * time.Second

// readyCommand is the health check for a container image, which has no program but weir.
func readyCommand() *cobra.Command {
	var overTLS bool
	cmd := &cobra.Command{
		Use:   "ready ADDR",
		Short: "Exit 0 if the daemon with this --http address is ready",
		Args:  arguments("ADDR"),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := checkAddress("ADDR", args[0]); err != nil {
				return err
			}
			// The default transport would go through a proxy.
			direct := http.Client{Timeout: readyPatience, Transport: &http.Transport{
				// The check sends no secret, and a certificate seldom names the loopback address that it asks at.
				TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
			}}
			scheme := "http://"
			if overTLS {
				scheme = "https://"
			}
			response, err := direct.Get(scheme + args[0] + "/readyz")
			if err != nil {
				return fmt.Errorf("no daemon answers with --http %s: %w", args[0], err)
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return fmt.Errorf("the daemon at %s is not ready (%s): see its log", args[0], response.Status)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&overTLS, "tls", false, "the daemon was started with --http-cert")
	return cmd
}
