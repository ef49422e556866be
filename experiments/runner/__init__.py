"""What experiments share: flags (cli), timing and judging (contest), and output (report, plots)."""
