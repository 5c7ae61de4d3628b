package postgres

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// exactTypes returns pgx's encoders, changed to refuse each value that they would
// turn into another. pgx also uses them for the bounds of a range and for what a driver.Valuer returns.
func exactTypes() *pgtype.Map {
	types := pgtype.NewMap()
	for name, codec := range map[string]exactCodec{
		"int2": {check: checkInteger}, "int4": {check: checkInteger}, "int8": {check: checkInteger},
		"float4": {check: checkFloat[float32]}, "float8": {check: checkFloat[float64]},
		"timestamptz": {check: checkTime}, "timestamp": {check: checkTime}, "date": {check: checkTime},
		"inet": {check: checkAddress}, "cidr": {check: checkAddress},
		"uuid":    {check: checkUUID, parse: appendUUID},
		"numeric": {parse: appendNumeric},
		"json":    {Codec: &pgtype.JSONCodec{Marshal: marshalJSON, Unmarshal: json.Unmarshal}},
		"jsonb":   {Codec: &pgtype.JSONBCodec{Marshal: marshalJSON, Unmarshal: json.Unmarshal}},
	} {
		standard, _ := types.TypeForName(name)
		if codec.Codec == nil {
			codec.Codec = standard.Codec
		}
		types.RegisterType(&pgtype.Type{Name: name, OID: standard.OID, Codec: codec})
	}
	return types
}

// exactCodec adds to one of pgx's codecs. Either function may be nil.
type exactCodec struct {
	pgtype.Codec
	// check sees each value first, in the wrapper that pgx has put it in.
	check func(value any) error
	// parse encodes a string.
	parse func(dst []byte, text string) ([]byte, error)
}

func (c exactCodec) PlanEncode(types *pgtype.Map, oid uint32, format int16, value any) pgtype.EncodePlan {
	if _, isText := value.(string); isText && c.parse != nil {
		return planFunc(func(value any, dst []byte) ([]byte, error) { return c.parse(dst, value.(string)) })
	}
	plan := c.Codec.PlanEncode(types, oid, format, value)
	if plan == nil || c.check == nil {
		return plan
	}
	return planFunc(func(value any, dst []byte) ([]byte, error) {
		if err := c.check(value); err != nil {
			return nil, err
		}
		return plan.Encode(value, dst)
	})
}

type planFunc func(value any, dst []byte) ([]byte, error)

func (f planFunc) Encode(value any, dst []byte) ([]byte, error) { return f(value, dst) }

// checkInteger refuses a float that is no int64.
func checkInteger(value any) error {
	if v := reflect.ValueOf(value); v.CanFloat() {
		if f := v.Float(); f != math.Trunc(f) || f < -(1<<63) || f >= 1<<63 {
			return fmt.Errorf("%v does not fit an integer", f)
		}
	}
	return nil
}

// checkFloat refuses an integer that F would round, and a float that F would make infinite or zero.
func checkFloat[F float32 | float64](value any) error {
	switch number := value.(type) {
	case pgtype.Float64Valuer:
		f, err := number.Float64Value()
		stored := float64(F(f.Float64))
		if math.IsInf(stored, 0) != math.IsInf(f.Float64, 0) || (stored == 0) != (f.Float64 == 0) {
			return fmt.Errorf("%v is out of the column's range", f.Float64)
		}
		return err
	case pgtype.Int64Valuer:
		n, err := number.Int64Value()
		if stored := F(n.Int64); stored >= 1<<63 || int64(stored) != n.Int64 {
			return fmt.Errorf("%d has more digits than the column keeps", n.Int64)
		}
		return err
	}
	return nil
}

// unwrap returns the T that one of pgx's wrappers is defined as.
func unwrap[T any](value any) (_ T, ok bool) {
	if v, t := reflect.ValueOf(value), reflect.TypeFor[T](); v.Kind() == t.Kind() && v.CanConvert(t) {
		return reflect.TypeAssert[T](v.Convert(t))
	}
	return *new(T), false
}

// Further than this many seconds from 1970, the server's count of microseconds overflows.
const maxSeconds = 9_000_000_000_000

func checkTime(value any) error {
	if at, ok := unwrap[time.Time](value); ok && !inRange(at) {
		return fmt.Errorf("the year %d is out of range", at.Year())
	}
	return nil
}

func inRange(at time.Time) bool { return -maxSeconds <= at.Unix() && at.Unix() <= maxSeconds }

func checkAddress(value any) error {
	if address, _ := unwrap[netip.Addr](value); address.Zone() != "" {
		return fmt.Errorf("%v has a zone, which the column does not keep", address)
	}
	return nil
}

func checkUUID(value any) error {
	if raw, ok := unwrap[[]byte](value); ok && len(raw) != 16 {
		return fmt.Errorf("a UUID has 16 bytes, not %d", len(raw))
	}
	return nil
}

// appendUUID reads what the server does: eight groups of four hex digits, with or without hyphens between and braces around them.
func appendUUID(dst []byte, text string) (_ []byte, err error) {
	rest, groups := text, 0
	if strings.HasPrefix(rest, "{") && strings.HasSuffix(rest, "}") {
		rest = rest[1 : len(rest)-1]
	}
	for ; groups < 8 && len(rest) >= 4 && err == nil; groups++ {
		dst, err = hex.AppendDecode(dst, []byte(rest[:4]))
		rest = rest[4:]
		if groups < 7 {
			rest = strings.TrimPrefix(rest, "-")
		}
	}
	if err != nil || groups < 8 || rest != "" {
		return nil, fmt.Errorf("%.60q is not a UUID", text)
	}
	return dst, nil
}
