package dashboard

import (
	"net/http"
	"strings"

	"github.com/weirstream/weir/internal/credentials"
)

// A route is one request that the page can make, and the role that it needs.
type route struct {
	pattern string
	role    credentials.Role
	handler http.Handler
}

// Patterns lists the routes under /api/, as [http.ServeMux] takes them.
func Patterns() (patterns []string) {
	for _, route := range new(server).routes() {
		patterns = append(patterns, route.pattern)
	}
	return patterns
}

// serveRoutes refuses each route to callers without its role. A handler finds its caller with [credentials.CallerOf].
func serveRoutes(routes []route) http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := credentials.CallerOf(r.Context()).May("this", route.role); err != nil {
				http.Error(w, credentials.Reason(err), http.StatusForbidden)
				return
			}
			route.handler.ServeHTTP(w, r)
		})
	}
	return mux
}

// admissions gives the role of the bearer of each kind of token that some pages take.
type admissions map[credentials.Purpose]credentials.Role

var (
	links         = admissions{credentials.Dashboard: credentials.Operate, credentials.ReadOnlyDashboard: credentials.View}
	metricsTokens = admissions{credentials.Metrics: credentials.View}
)

// admit passes on the requests that have a good token. What they ask of the cluster is put down to the token's issuer.
func (s *server) admit(tokens admissions, advice string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		for purpose, role := range tokens {
			if bearer, ok := s.Credentials.Issuer(purpose, token); ok && isBearer && bearer.Role.Includes(role) {
				bearer.Role, bearer.ByLink = role, true
				next.ServeHTTP(w, r.WithContext(credentials.OnBehalfOf(r.Context(), bearer)))
				return
			}
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "the token is missing, wrong, expired or revoked: "+advice, http.StatusUnauthorized)
	})
}

type callerView struct {
	Name string           `json:"name"`
	Role credentials.Role `json:"role"`
	// Includes has every role whose routes the caller may use, so that the page need not know their order.
	Includes []credentials.Role `json:"includes"`
}

// me tells the page who has signed in, so that it can leave out the actions that would be refused.
func me(r *http.Request) (callerView, error) {
	caller := credentials.CallerOf(r.Context())
	return callerView{caller.Name, caller.Role, caller.Role.Included()}, nil
}
