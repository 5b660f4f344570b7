title: Every method under the strongest attack
settings: {attack: cascade, eps: [0.008, 8/255, 0.04]}
experiments:
  - kind: white-box
    settings: {method: [orig, c1, lotos]}
    outputs:
      - name: trio
        title: Robust accuracy of Orig, C=1 and LOTOS
        metrics: [accuracy, robust_accuracy]
        rows: [metric, eps]
        columns: [model]
  - kind: white-box
    settings:
      method: [orig, trs, trs+c1, trs+lotos, dverge, dverge+c1, dverge+lotos, adv, adv+c1, adv+lotos]
      batch_norm: true
      clip_pairs: false
    outputs:
      - name: prior-methods
        title: Robust accuracy of the earlier methods, with batch norm
        metrics: [accuracy, robust_accuracy]
        rows: [metric, eps]
        columns: [model]
