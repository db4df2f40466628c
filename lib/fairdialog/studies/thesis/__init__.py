"""The replication of Lau (2021), *Mitigating Gender Bias in Dialogue Generation*."""
