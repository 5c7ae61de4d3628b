package expected

import (
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

type reading struct {
	ID          string  `json:"id"`
	Device      string  `json:"device"`
	Millis      int64   `json:"millis"`
	Site        string  `json:"site"`
	Operator    escaped `json:"operator"`
	Note        string  `json:"note"`
	Path        string  `json:"path"`
	Firmware    string  `json:"firmware"`
	Latitude    float64 `json:"latitude"`
	Longitude   float64 `json:"longitude"`
	Altitude    float64 `json:"altitude"`
	Temperature float64 `json:"temperature"`
	Humidity    float64 `json:"humidity"`
	Pressure    float64 `json:"pressure"`
	Wind        float64 `json:"wind"`
	Bearing     float64 `json:"bearing"`
	Rain        float64 `json:"rain"`
	Voltage     float64 `json:"voltage"`
	Current     float64 `json:"current"`
	Leakage     float64 `json:"leakage"`
	Vibration   float64 `json:"vibration"`
	Drift       float64 `json:"drift"`
	Uptime      int64   `json:"uptime"`
	Signal      int64   `json:"signal"`
	Errors      int64   `json:"errors"`
	Charging    bool    `json:"charging"`
	Calibrated  bool    `json:"calibrated"`
}

// escaped is text without quotes or backslashes that is written in ASCII alone, as Python's json module does.
type escaped string

func (e escaped) MarshalJSON() ([]byte, error) {
	text := []byte{'"'}
	for _, unit := range utf16.Encode([]rune(e)) {
		if unit < utf8.RuneSelf {
			text = append(text, byte(unit))
		} else {
			text = fmt.Appendf(text, `\u%04x`, unit)
		}
	}
	return append(text, '"'), nil
}

var (
	sites     = []string{"Zürich Süd", "São Paulo", "Kraków", "東京都港区", "Αθήνα", "Reykjavík", "Новосибирск", "القاهرة"}
	operators = []string{"Énergie Rhône", "Målselv Kraft", "北海道電力", "Agua y Montaña 🌄", "Northern Grid"}
	notes     = []string{
		`The valve says "open", and the log says "shut"`, "First line\nSecond line\twith a tab", "Δp < 5 hPa & T > 30 °C",
		"点検済み。異常なし。", "Battery low 🔋, replace it by Friday", "Nothing to report",
	}
)

func newReading(i, keys uint64) reading {
	d := diceFor(i)
	// decimal has few digits, and fraction has all that a float64 holds.
	decimal := func(low, high, steps int) float64 {
		return float64(low*steps+d.roll((high-low)*steps)) / float64(steps)
	}
	fraction := func() float64 { return float64(d.roll(1<<53)) / (1 << 53) }
	return reading{
		ID: idOf(i), Device: "gerät-" + strconv.FormatUint(keyOf(i, keys), 10), Millis: firstOrder.UnixMilli() + int64(i),
		Site: d.pick(sites), Operator: escaped(d.pick(operators)), Note: d.pick(notes),
		Path: `C:\logs\unit` + strconv.Itoa(d.roll(1000)) + `\today.log`, Firmware: "4.2." + strconv.Itoa(d.roll(30)),
		Latitude: decimal(-90, 90, 1e6), Longitude: decimal(-180, 180, 1e6), Altitude: decimal(0, 3000, 10),
		Temperature: decimal(-30, 50, 100), Humidity: decimal(0, 100, 10), Pressure: decimal(950, 1050, 100),
		Wind: decimal(0, 40, 10), Bearing: decimal(0, 360, 1), Rain: decimal(0, 20, 100),
		Voltage: decimal(3, 5, 1000), Current: fraction(), Leakage: fraction() / 1e8, Vibration: 100 * fraction(), Drift: fraction() - 0.5,
		Uptime: int64(d.roll(1e8)), Signal: int64(-30 - d.roll(80)), Errors: int64(d.roll(4)),
		Charging: d.roll(2) == 0, Calibrated: d.roll(10) > 0,
	}
}

type device struct {
	readings    uint64
	hottest     float64
	hottestSite string
}

type report struct {
	reading
	Readings    uint64  `json:"readings"`
	Hottest     float64 `json:"hottest"`
	HottestSite string  `json:"hottest_site"`
}

func (r report) origin() (string, uint64) { return r.ID, r.Readings }

func (d *device) add(r reading) report {
	if d.readings == 0 || r.Temperature > d.hottest {
		d.hottest, d.hottestSite = r.Temperature, r.Site
	}
	d.readings++
	return report{r, d.readings, d.hottest, d.hottestSite}
}
