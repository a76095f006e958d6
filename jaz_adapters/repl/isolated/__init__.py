"""Running model code in another process, which the host does not trust.

The invocation, its hooks and its limits stay on the host. One worker holds the sessions of a whole tree of invokes.

- Both sides: `wire` (frames), `values` and `arrays` (plain data), `errors`, `histories`.
- The host: `repl`, `session`, `service`, `host_values`, `shapes`, `link`, `recovery`, and a transport: `sandbox` or
  `kernel`, each of which runs a `process`.
- The worker: `boot`, `snapshots`, `exchange`, `worker`, `worker_door`, `worker_values`, `mirrors`, `proxies`.

The worker imports this package too, so it imports nothing here.
"""
