# CEC2020's own protocol: 30 runs of 50,000 evaluations at D = 5, and of a million at D = 10.
name: competition
problems: [cec2020/d5, cec2020/d10]
optimizers: [ihba, lshade]
budget: official
seeds: 30
