# The hybrid-kernel ELM: mix · exp(−|x − y|² / 2σ²) + (1 − mix) · (m · x·y + n)^d, with ridge 1/C.
# Examples are scaled to a mean square length of 1, so these ranges suit any number of features.
C: {low: 0.1, high: 100000.0, log: true}
sigma: {low: 0.03, high: 10.0, log: true}
m: {low: 0.01, high: 10.0, log: true}
n: {low: 0.0, high: 5.0}
d: {low: 1, high: 5, type: int}
mix: {low: 0.0, high: 1.0}  # the paper's λ
