title: Label smoothing, with and without LOTOS
settings: {method: [smoothing, smoothing+lotos], epochs: 6}
experiments:
  - kind: white-box
    settings: {attack: [noise, cascade], eps: [0.02, 0.04], images: 100}
    outputs:
      - name: robustness
        title: Robust accuracy
        metrics: [accuracy, robust_accuracy]
        rows: [metric, eps, attack]
        columns: [model]
