package main

import "github.com/weirstream/weir/stream"

type reading struct {
	ID          string  `json:"id"`
	Device      string  `json:"device"`
	Millis      int64   `json:"millis"`
	Site        string  `json:"site"`
	Operator    string  `json:"operator"`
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

type device struct {
	Readings    uint64
	Hottest     float64
	HottestSite string
}

type report struct {
	reading
	Readings    uint64  `json:"readings"`
	Hottest     float64 `json:"hottest"`
	HottestSite string  `json:"hottest_site"`
}

// readings writes each reading again, with its device's count and hottest reading so far.
func readings(job *stream.Job, at ends) {
	byDevice := stream.KeyBy(read[reading](job, at), func(r reading) string { return r.Device })
	reports := stream.Process(byDevice, "devices", func(s *stream.Scope[string], emit func(report)) func(reading) error {
		devices := stream.NewValue[device](s, "device")
		return func(r reading) error {
			d, known := devices.Get()
			if !known || r.Temperature > d.Hottest {
				d.Hottest, d.HottestSite = r.Temperature, r.Site
			}
			d.Readings++
			devices.Set(d)
			emit(report{r, d.Readings, d.Hottest, d.HottestSite})
			return nil
		}
	})
	write(reports, at, func(r report) string { return r.Device })
}
