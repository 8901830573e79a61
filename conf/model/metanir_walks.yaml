defaults:
  - metanir
  - _self_

# Our addition to MetaNIR's score, explained in docs/inductive.md.
overlaps: [shown, degree, plays, ever, akin, met, linked, joined, near, far, peers, likes, role_size, query_size]
