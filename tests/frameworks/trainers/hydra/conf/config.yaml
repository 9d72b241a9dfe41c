lr: 0.001
epochs: 8
hydra:
  job:
    chdir: true
