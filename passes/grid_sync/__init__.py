"""Grid-wide synchronisation, as a cooperative launch or as a kernel split into phases."""

PASSES = {"vyre-resolve-grid-sync": "resolve:ResolveGridSyncPass"}
