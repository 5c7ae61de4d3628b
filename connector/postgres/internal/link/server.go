// Package link holds what the Postgres sink and source share about connections: their settings, and which errors to wait out.
package link

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weirstream/weir/stream"
)

const connectTimeout = 10 * time.Second

// Server is a database to connect to.
type Server struct {
	config   *pgx.ConnConfig
	password stream.Secret
}

// hasPassword errs on the safe side, since a password that is not escaped can
// pass for a port and a path, which errors would quote.
var hasPassword = regexp.MustCompile(`(?is)password\s*=|:.*@`)

// Parse checks a URL. Its errors name the struct that holds the settings, and never quote the URL.
func Parse(settings, url string, password stream.Secret) (Server, error) {
	switch afterScheme := strings.TrimPrefix(strings.TrimPrefix(url, "postgres://"), "postgresql://"); {
	case url == "":
		return Server{}, fmt.Errorf("%s.URL is empty: give one such as postgres://user@host/database", settings)
	case hasPassword.MatchString(afterScheme):
		return Server{}, fmt.Errorf("%s.URL holds a password: put it in the secrets folder, and name that file in Password "+
			"(write any other @ as %%40)", settings)
	}
	config, err := pgx.ParseConfig(url)
	if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		bad.ConnString = settings + ".URL"
	}
	if err != nil {
		return Server{}, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	// This mode names no statement. The simple protocol, which a URL can ask for, would splice values into them.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.RuntimeParams["client_encoding"] = "UTF8"
	// Under the default sslmode, whoever answers can turn TLS down and ask for the password as it is.
	if config.TLSConfig != nil && slices.ContainsFunc(config.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.TLSConfig == nil }) {
		config.RequireAuth = cmp.Or(config.RequireAuth, "!password")
	}
	return Server{config, password}, nil
}

// Config returns the settings for one new connection, with the password as it is now.
func (s Server) Config(subtask *stream.Subtask) (config *pgx.ConnConfig, err error) {
	config = s.config.Copy()
	if s.password != "" {
		config.Password, err = s.password.Read(subtask)
		if err != nil {
			return nil, unreadableSecret{err}
		}
	}
	return config, nil
}

// CheckName refuses a name that the server would cut short, and so take for another.
func CheckName(setting, name string) error {
	const limit = 63
	if len(name) > limit || strings.ContainsRune(name, 0) {
		return fmt.Errorf("%s must have at most %d bytes, and no NUL", setting, limit)
	}
	return nil
}
