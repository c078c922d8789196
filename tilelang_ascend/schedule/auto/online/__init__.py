"""Chained reductions: a maximum, and sums of exponentials that are taken relative to it.

Each sum needs the finished maximum, so plainly they take one walk each over the same terms. But

    sum(exp(x - new) * v) = sum(exp(x - old) * v) * exp(old - new)

so one walk can keep a running maximum, and rescale its sums whenever that grows. A product is such
a sum, which makes a softmax between two products one kernel whose scores are never whole.

`chains` finds and rewrites the terms, `masks` the tiles that a mask hides, `walk` emits the loop,
and `tilings` proposes its tiles.
"""
