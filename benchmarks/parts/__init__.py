"""The parts of benchmarks.cpu. Each takes a `Bench`, and yields the lines of its report."""
