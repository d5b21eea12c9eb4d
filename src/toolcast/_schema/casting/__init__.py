"""Cast a schema into a dialect, together with the way back.

`cast` respells what it can without changing any value, finds the nodes that still do not fit, and has
the `builder` rebuild just those: `shapes` reduces a node to plain alternatives, and a pass in `passes`
writes each one in the dialect, along with the conversion that undoes it.
"""
