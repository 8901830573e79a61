"""The baselines of the HySAE and MetaNIR papers, a file per paper."""
