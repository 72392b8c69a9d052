# Its cache/ was written by xyexp 0.2.0, and every later version must open it whole. Never write it anew.
stages:
  data: {kind: mcmc, size: 3, temperatures: 1, samples: 4}
  note: {kind: note}
