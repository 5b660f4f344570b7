# The papers' networks and schedules. The settings' own defaults are those of the LOTOS paper's code.
cases:
  - when: {batch_norm: true}
    settings: {epochs: 201}
  - when: {protocol: as-published}
    settings: {clip_rule: released}
  - when: {objective: dverge}
    settings: {epochs: 200, weight_decay: 0.0001, decay: half-and-three-quarters}
  - when: {objective: adp}
    settings: {epochs: 200, optimiser: adam, lr: 0.001, weight_decay: 0, batch_size: 64, decay: half-and-three-quarters}
  - when: {objective: gal}
    settings: {epochs: 200, optimiser: adam, lr: 0.001, weight_decay: 0.0001, decay: half-and-three-quarters}
  - when: {objective: adv, adv.norm: l2}
    settings: {epochs: 150, decay: thirds}
  - when: {objective: composite}
    settings: {epochs: 15, lr: 0.01, decay: thirds}
