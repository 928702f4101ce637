"""The commands: `vyre-opt`, `vyre-run`, `vyre-graph` and `vyre-fuzz`."""
