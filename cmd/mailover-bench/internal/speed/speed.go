// Package speed measures a built gateway, with Postfix as its peer.
//
// The load and the sinks share the machine with what they measure, so they do as
// little as they can. A benchmark gives no figure unless every message reached
// the sink exactly once.
package speed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"
)

// Options are the settings of a run.
type Options struct {
	// Binary is the gateway, and Scratch a folder that the caller removes.
	Binary, Scratch string
	Rounds          int
	// Messages is the size of one run of a round, before Scale.
	Messages int
	// Scale shrinks every count of messages, and every span but Soak.
	Scale     float64
	Soak      time.Duration
	NoPostfix bool
	// Database, if set, takes the place of every SQLite file.
	Database string
	// Data, if set, is a folder that keeps the large databases for later runs.
	Data string
	// Profile, if set, is a folder for the gateway's profiles.
	Profile  string
	Progress io.Writer
}

// Benchmark is one kind of work, and the figures that it gives.
type Benchmark struct {
	Name, Work string
	run        func(*bench, context.Context) ([]figure, error)
}

// All has the benchmarks in the order in which they run.
var All = []Benchmark{
	{"smtp", "SMTP in, SMTP out, 16 clients", (*bench).smtp},
	{"http", "HTTP in with idempotency keys, SendGrid out, 64 clients", (*bench).http},
	{"batch", "Batches of 100, against single posts", (*bench).batch},
	{"postgres", "The work of http on one node with PostgreSQL, against SQLite", (*bench).postgres},
	{"latency", "Time to a 202, in an open loop at Postfix's top rate", (*bench).latency},
	{"memory", "Memory under that load", (*bench).memory},
	{"full-log", "Throughput with 1,000,000 messages in the log, against none", (*bench).fullLog},
	{"queries", "Filters, deep pages and the dashboard at 1,000,000 messages, against 100,000", (*bench).queries},
	{"backlog", "1,000,000 queued behind an open circuit", (*bench).backlog},
	{"drain", "Draining that backlog", (*bench).drain},
	{"large", "50 clients posting 25 MiB each at once", (*bench).large},
	{"soak", "Steady load with short retention", (*bench).soak},
}

// Choose returns the named benchmarks, or all if there are no names.
func Choose(names []string) ([]Benchmark, error) {
	if len(names) == 0 {
		return All, nil
	}
	var chosen []Benchmark
	for _, name := range names {
		i := slices.IndexFunc(All, func(b Benchmark) bool { return strings.EqualFold(b.Name, name) })
		if i < 0 {
			return nil, fmt.Errorf("no benchmark is named %q; --list shows them", name)
		}
		chosen = append(chosen, All[i])
	}
	return chosen, nil
}

// ErrMissed is returned if a target was missed, or a benchmark could not finish.
var ErrMissed = errors.New("a benchmark failed or missed its target")

// Run writes the figures as a Markdown table, each benchmark's as it ends.
func Run(ctx context.Context, opts Options, chosen []Benchmark, out io.Writer) error {
	if runtime.GOOS != "linux" {
		return errors.New("the benchmarks need Linux, whose /proc they read")
	}
	b, report := &bench{Options: opts}, newTable(out)
	for _, benchmark := range chosen {
		b.name = benchmark.Name
		start := time.Now()
		figures, err := benchmark.run(b, ctx)
		if err != nil {
			figures = []figure{{what: "Did not finish", value: err.Error(), verdict: failed}}
		}
		b.tell("took %s", time.Since(start).Round(100*time.Millisecond))
		report.add(benchmark.Name, figures)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return report.err
}

// bench is what every benchmark is given.
type bench struct {
	Options
	// name is that of the benchmark in progress.
	name string
	// steady keeps the rounds that latency and memory share.
	steady *steadyRounds
}

func (b *bench) count(full int) int { return int(math.Ceil(float64(full) * b.Scale)) }

func (b *bench) span(full time.Duration) time.Duration { return time.Duration(float64(full) * b.Scale) }

func (b *bench) tell(format string, args ...any) {
	fmt.Fprintf(b.Progress, "%s: %s\n", b.name, fmt.Sprintf(format, args...))
}

// await polls a condition, and gives up at the limit or at its first error.
func await(ctx context.Context, what string, limit time.Duration, holds func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("waited %s for %s", limit, what))
	defer cancel()
	for {
		if done, err := holds(); done || err != nil {
			return err
		}
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
