package registry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weirstream/weir/format/schema"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/stream"
)

const (
	// replicaLag is how long a server of the registry is given to hear of a schema that another has just taken.
	replicaLag = time.Second
	// maxReferences is how many schemas one may refer to, directly or not.
	maxReferences = 1000
	// latestVersion and anyID are how package sr says so.
	latestVersion, anyID = -1, -1
)

// registered is a schema that the registry has.
type registered struct {
	id       uint32
	language schema.Language
	schema   *schema.Schema
}

// byID returns the schema that a message names. An error that blames the message says that there is none.
func (c *client) byID(ctx context.Context, id uint32) (registered, error) {
	if id == 0 || id > math.MaxInt32 {
		return registered{}, fmt.Errorf("its prefix names schema %d, which is no id that a registry gives", id)
	}
	return c.schemas.get(id, func() (registered, error) {
		var found sr.Schema
		fetch := func() error {
			return c.ask(ctx, fmt.Sprintf("get schema %d", id), func(ctx context.Context, api *sr.Client) (err error) {
				found, err = api.SchemaByID(ctx, int(id))
				return err
			})
		}
		err := fetch()
		if errors.Is(err, errUnknown) && c.denied.Load() != int64(id) {
			_ = retry.Sleep(ctx, replicaLag) // The question fails too if ctx has ended.
			err = fetch()
		}
		if errors.Is(err, errUnknown) {
			c.denied.Store(int64(id))
		}
		if err != nil {
			return registered{}, err
		}
		return c.complete(ctx, int(id), found)
	})
}

func (c *client) latestOf(ctx context.Context, subject string) (registered, error) {
	found, err := c.version(ctx, subject, latestVersion)
	if err != nil {
		return registered{}, err
	}
	return c.complete(ctx, found.ID, found.Schema)
}

func (c *client) version(ctx context.Context, subject string, version int) (found sr.SubjectSchema, err error) {
	err = c.ask(ctx, fmt.Sprintf("get subject %.200s", subject), func(ctx context.Context, api *sr.Client) (err error) {
		if version != latestVersion {
			ctx = sr.WithParams(ctx, sr.ShowDeleted) // Old messages may still need it.
		}
		found, err = api.SchemaByVersion(ctx, subject, version)
		return err
	})
	return found, err
}

// complete fetches all that a schema refers to.
func (c *client) complete(ctx context.Context, id int, found sr.Schema) (registered, error) {
	if found.Schema == "" {
		return registered{}, c.login.Refused(errors.New("the schema registry answered with no schema: check Registry.URL"))
	}
	root, fetched := &schema.Schema{Text: found.Schema}, map[sr.SchemaReference]*schema.Schema{}
	return registered{uint32(id), schema.Language(found.Type.String()), root}, c.fetchReferences(ctx, root, found.References, fetched)
}

// fetchReferences adds a schema's references to it. Among those fetched, nil stands for one that is not yet complete.
func (c *client) fetchReferences(ctx context.Context, of *schema.Schema, references []sr.SchemaReference, fetched map[sr.SchemaReference]*schema.Schema) error {
	for _, reference := range references {
		known, met := fetched[reference]
		if met && known == nil || len(fetched) > maxReferences {
			return fmt.Errorf("the schema's references form a cycle, or are more than %d", maxReferences)
		}
		if !met {
			fetched[reference] = nil
			found, err := c.version(ctx, reference.Subject, reference.Version)
			if err != nil {
				return err
			}
			known = &schema.Schema{Name: reference.Name, Text: found.Schema.Schema}
			if err := c.fetchReferences(ctx, known, found.References, fetched); err != nil {
				return err
			}
			fetched[reference] = known
		}
		of.References = append(of.References, known)
	}
	return nil
}

// register puts a schema in a subject, and each schema that it refers to in a subject of that one's name.
func (c *client) register(ctx context.Context, subject string, language schema.Language, own *schema.Schema) (registered, error) {
	var kind sr.SchemaType
	if err := kind.UnmarshalText([]byte(language)); err != nil {
		return registered{}, stream.Fatal(err)
	}
	stored := map[*schema.Schema]sr.SubjectSchema{}
	for _, part := range own.All() {
		wanted := sr.Schema{Schema: part.Text, Type: kind}
		for _, reference := range part.References {
			wanted.References = append(wanted.References, sr.SchemaReference{Name: reference.Name, Subject: reference.Name, Version: stored[reference].Version})
		}
		name := part.Name
		if part == own {
			name = subject
		}
		var err error
		stored[part], err = c.store(ctx, name, wanted, part != own)
		if err != nil {
			return registered{}, err
		}
	}
	return registered{uint32(stored[own].ID), language, own}, nil
}

// store looks a schema up before it registers it, so that a login which may only read does for a schema that is there.
func (c *client) store(ctx context.Context, subject string, wanted sr.Schema, needsVersion bool) (found sr.SubjectSchema, err error) {
	lookUp := func(ctx context.Context, api *sr.Client) (err error) {
		found, err = api.LookupSchema(ctx, subject, wanted)
		return err
	}
	what := fmt.Sprintf("register the job's schema in subject %.200s", subject)
	err = c.ask(ctx, what, lookUp)
	if errors.Is(err, errUnknown) {
		err = c.ask(ctx, what, func(ctx context.Context, api *sr.Client) (err error) {
			found.ID, err = api.RegisterSchema(ctx, subject, wanted, anyID, latestVersion)
			if err != nil || !needsVersion {
				return err
			}
			return lookUp(ctx, api)
		})
	}
	switch {
	case errors.Is(err, errForbidden):
		return found, fmt.Errorf("%w: check the login and its rights, or use registry.UseLatest", err)
	case errors.Is(err, errRefused):
		return found, fmt.Errorf("%w: give new fields a default or make them pointers, or use registry.UseLatest", err)
	case err == nil && found.ID <= 0:
		return found, c.login.Refused(errors.New("the schema registry answered with no id: check Registry.URL"))
	}
	return found, err
}
