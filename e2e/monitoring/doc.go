// Package monitoring tests `weir why`, the metrics and the dashboard on real clusters.
package monitoring
