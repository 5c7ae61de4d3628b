package dashboard

import (
	"net/http"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/weirstream/weir/internal/credentials"
)

// A route is one request that the page can make, and the role that it needs.
type route struct {
	pattern string
	role    credentials.Role
	handler http.Handler
}

// serveRoutes refuses each route to callers without its role. A handler finds its caller with [credentials.CallerOf].
func serveRoutes(routes []route) http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := credentials.CallerOf(r.Context()).May("this", route.role); err != nil {
				http.Error(w, status.Convert(err).Message(), http.StatusForbidden)
				return
			}
			route.handler.ServeHTTP(w, r)
		})
	}
	return mux
}

func (s *server) admit(purpose credentials.Purpose, advice string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); !ok || !s.Credentials.Accepts(purpose, token) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the token is missing, wrong or expired: "+advice, http.StatusUnauthorized)
			return
		}
		caller := credentials.Caller{Name: "cluster", Role: credentials.Operate}
		next.ServeHTTP(w, r.WithContext(credentials.WithCaller(r.Context(), caller)))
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
