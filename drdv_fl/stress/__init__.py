"""The stress test: what each way of cheating would gain in a simulated consortium."""
