"""What the end-to-end tests, the demo, the benchmark and the contract check are made of."""
