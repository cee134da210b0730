"""Pictures of where the time goes.

`tap` notes each command's cycles as a machine runs, `timeline` names them and lays them out, and
`chrome` and `page` write the result. `Machine._picture` gives what those two take. For several
machines, give each one's `_trace` to `tracer.chain`, and the result to `timeline.make_picture`.
"""
