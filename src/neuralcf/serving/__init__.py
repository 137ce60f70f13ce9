"""The HTTP server and its page.

A request passes through `middleware`, is matched to a route in `app` and validated against `schemas`, and
waits in one of the `queues`. That queue's thread answers it with `batching` or `handlers`, from the current
`state`. `reload` replaces that state when a file changes, and `server` starts and stops it all.
"""
