title: Robust ensembles and composites (Saligrama and Leclerc)
settings: {arch: resnet18-plain, batch_norm: true, seeds: 1, norm: l2, eps: 0.5, pgd.steps: 7, attack: [pgd, cw, cascade]}
experiments:
  - kind: white-box
    settings: {method: [orig, robust], members: 1}
    outputs:
      - name: robust-training
        title: A natural model and a robust one
        metrics: [accuracy, robust_accuracy]
        rows: [metric, attack]
        columns: [model]
  - kind: white-box
    variants:
      - {method: robust, members: 1}
      - {method: orig, members: 3}
      - {method: adp, members: 3, norm: linf, eps: 0.02, attack: [pgd, cascade]}
    outputs:
      - name: baselines
        title: Earlier ensembles beside one robust model
        metrics: [accuracy, robust_accuracy]
        rows: [metric, norm, eps, attack]
        columns: [model]
  - kind: white-box
    settings: {method: robust, members: [1, 2, 4, 8, 12, 16]}
    outputs:
      - name: ensemble-size
        title: More robust members
        metrics: [accuracy, robust_accuracy]
        rows: [members]
        columns: [metric, attack]
  - kind: white-box
    settings: {increments: 4}
    variants:
      - {method: orig, members: 1}
      - {method: robust, members: 1, robust.eps: 0.5}
      - {method: robust, members: 8, robust.eps: 0.22}
      - {method: composite, members: 1}
      - {method: meta-composite, members: 2}
    outputs:
      - name: schemes
        title: Ways to win back clean accuracy
        metrics: [accuracy, robust_accuracy, auc]
        rows: [metric, attack]
        columns: [model]
      - name: accuracy-by-radius
        title: Accuracy against the radius
        form: curves
        metrics: [robust_accuracy]
        x: radius
        columns: [attack]
      - name: auc-by-radius
        title: AUC(eps) against the radius
        form: curves
        metrics: [auc]
        x: radius
        columns: [attack]
