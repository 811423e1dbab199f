# Shifted and rotated continuous functions, at a budget that tuning can afford.
name: functions
problems: [cec2020/d5]
optimizers:
  - auto
  - {name: ihba, guided: true, label: guided ihba}
  - {name: bas, guided: true, label: guided bas}
  - {name: ecwgeo, guided: true, label: guided ecwgeo}
  - {name: dbo, guided: true, label: guided dbo}
  - gp
  - tpe
  - cmaes
  - random
  - ihba
  - bas
  - ecwgeo
  - dbo
parallel: 1
budget: 100
seeds: 12
