title: Which parts of LOTOS matter
experiments:
  - kind: transfer
    settings: {method: lotos, k: [1, 5, 10, 15, 20]}
    outputs:
      - name: figure-3-left
        title: "LOTOS Figure 3, left: the number of singular vectors"
        form: curves
        metrics: [t_rate]
        x: k
  - kind: transfer
    settings: {method: [c1, lotos], mal: [0.5, 0.8], layers: [conv, first]}
    outputs:
      - name: figure-3-right
        title: "LOTOS Figure 3, right: the first convolution against all of them"
        form: curves
        metrics: [t_rate]
  - kind: transfer
    settings: {method: [c1, lotos], mal: [0.5, 0.8], vectors: [singular, random]}
    outputs:
      - name: figure-8
        title: "LOTOS Figure 8: random vectors in place of singular ones"
        form: curves
        metrics: [t_rate]
