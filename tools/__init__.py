"""The commands: `vyre-opt`, `vyre-run`, `vyre-reduce`, `vyre-graph` and `vyre-fuzz`."""
