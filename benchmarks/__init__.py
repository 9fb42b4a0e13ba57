"""Speed against the peers. docs/benchmarks.md has the commands."""
