"""The HTTP server and its page.

The `app` checks a request's `access`, finds it among the `routes` and validates it against the `schemas`. It
then waits in one of the `queues`, whose thread calls its `handlers` with the executor of the current `state`.
`reload` replaces that state when a file changes, and `server` starts and stops it all.
"""
