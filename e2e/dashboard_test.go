package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
)

func TestStandbyServesTheDashboardThroughAChangeOfLeader(t *testing.T) {
	t.Parallel()
	c, address := startStandbys(t, 0, 0), cluster.FreeAddress(t)
	leader, standby := c.roles()
	standby.Kill()
	standby.Flags = append(standby.Flags, "--http", address)
	standby.Start()
	_, token, _ := strings.Cut(c.Must("ui", "--url", "http://"+address), "/#token=")
	metricsToken := c.Must("ui", "--metrics-token")
	await := func(path, token, want string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
		check(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		cluster.Eventually(t, want+" at "+path, func() bool {
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return response.StatusCode == http.StatusOK && strings.Contains(string(body), want)
		})
	}

	await("/readyz", "", "ok")
	await("/api/overview", token, `"leader":"`+leader.Address)
	await("/metrics", metricsToken, "\nweir_leader 0\n")
	leader.Kill()
	await("/api/overview", token, `"leader":"`+standby.Address)
	await("/metrics", metricsToken, "\nweir_leader 1\n")
}
