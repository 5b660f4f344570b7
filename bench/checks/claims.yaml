# The papers' claims, by table or figure. claims.py explains the fields.
# At the small profiles mal 0.3 stands in for 0.
# Where a paper says "about" or "near", the bounds are ours.
figure-1:
  - says: A tighter bound raises member robust accuracy
    metric: member_robust_if_correct
    chains: [&tighter [{method: c1.5}, {method: c1.2}, {method: c1}, {method: c0.8}]]
  - {says: A tighter bound raises T_rate, metric: t_rate, chains: [*tighter]}
figure-5:
  - {says: "With batch norm, a tighter bound raises member robust accuracy", metric: member_robust_if_correct, chains: [*tighter]}
  - {says: "With batch norm, a tighter bound raises T_rate", metric: t_rate, chains: [*tighter]}
table-5:
  - says: LOTOS is highest against every surrogate
    metric: one_minus_t_rate
    chains: &lotos-highest [[{method: orig}, {method: lotos}], [{method: c1}, {method: lotos}]]
    each: {surrogates: [orig, c0.8, c1, c1.2, c1.5]}
  - says: Every clipped surrogate attacks better than the Orig one
    metric: one_minus_t_rate
    chains: [[{}, {surrogates: orig}]]
    each: {method: [orig, c1, lotos], surrogates: [c0.8, c1, c1.2, c1.5]}
figure-2:
  - {says: "T_rate: LOTOS < Orig < C=1", metric: t_rate, chains: [[{mal: 0.8}, {method: orig}, {method: c1}]]}
  - {says: LOTOS lowers T_rate by roughly 20 points, metric: t_rate, chains: [[{mal: 0.8}, {method: c1}]], between: [10, 30]}
  - {says: "Member robust accuracy: Orig < LOTOS", metric: member_robust_if_correct, chains: [[{method: orig}, {mal: 0.8}]]}
  - says: "Member robust accuracy: LOTOS is no higher than C=1"
    metric: member_robust_if_correct
    chains: [[{mal: 0.8}, {method: c1}]]
    between: [-1, .inf]
  - {says: T_rate rises with mal, metric: t_rate, chains: [&rising-mal [{mal: [0, 0.3]}, {mal: 0.5}, {mal: 0.8}]]}
  - {says: Member robust accuracy rises with mal, metric: member_robust_if_correct, chains: [*rising-mal]}
  - {says: LOTOS costs little member accuracy, metric: member_accuracy, chains: [[{mal: 0.8}, {method: orig}]], between: [-1, 5]}
table-1:
  - says: Orig < C=1 < LOTOS in all four blocks
    metric: one_minus_t_rate
    chains: &trio [[{method: orig}, {method: c1}, {method: lotos}]]
    each: &blocks {arch: [resnet18, dla], dataset: [cifar10, cifar100]}
  - says: LOTOS costs under 1 point of accuracy
    metric: accuracy
    chains: [[{method: orig}, {method: lotos}]]
    between: [-1, .inf]
    each: *blocks
table-10:
  - {says: Orig < C=1 < LOTOS under each attack, metric: one_minus_t_rate, chains: *trio, each: {attack: [pgd, autoattack, mora]}}
  - says: AutoAttack and MORA transfer no better than PGD
    metric: one_minus_t_rate
    chains: [[{attack: pgd}, {attack: autoattack}], [{attack: pgd}, {attack: mora}]]
    between: [-1, .inf]
    each: {method: [orig, c1, lotos]}
table-11:
  - {says: LOTOS is highest for both networks, metric: one_minus_t_rate, chains: *lotos-highest, each: {arch: [resnet18, resnet50]}}
table-2:
  - {says: LOTOS is highest at both sizes, metric: one_minus_t_rate, chains: *lotos-highest, each: {members: [3, 9]}}
  - {says: From 3 to 9 members LOTOS gains about 40%, metric: relative_gain, chains: [[0, {method: lotos, members: 9}]], between: [25, 55]}
  - says: From 3 to 9 members the others gain under 5%
    metric: relative_gain
    chains: [[{members: 9}, 5]]
    each: {method: [orig, c1]}
  - says: Three Orig or C=1 members are within 0.5 points of one
    metric: one_minus_t_rate
    chains: [[{members: 1}, {members: 3}]]
    between: [-0.5, 0.5]
    each: {method: [orig, c1]}
figure-3-left:
  - {says: "k=15 lowers T_rate, by less than 1 point", metric: t_rate, chains: [[{k: 15}, {k: 1}]], between: [0, 1]}
  - {says: k=20 is worse than k=15, metric: t_rate, chains: [[{k: 15}, {k: 20}]]}
figure-3-right:
  - says: The first layer alone does about as well as all
    metric: t_rate
    chains: [[{layers: conv}, {layers: first}]]
    between: [-5, 5]
    each: {mal: [0.5, 0.8]}
  - says: Both lie below C=1
    metric: t_rate
    chains: [[{layers: first, mal: 0.8}, {method: c1}], [{layers: conv, mal: 0.8}, {method: c1}]]
  - {says: A lower mal gives a lower T_rate, metric: t_rate, chains: [[{mal: 0.5}, {mal: 0.8}]], each: {layers: [conv, first]}}
figure-8:
  - says: Singular vectors do much better than random ones
    metric: t_rate
    chains: [[{vectors: singular}, {vectors: random}]]
    between: [5, .inf]
    each: {mal: [0.5, 0.8]}
  - {says: Random vectors do slightly better than C=1, metric: t_rate, chains: [[{vectors: random, mal: 0.5}, {method: c1}]], between: [0, 10]}
figure-4: &mixed
  - {says: LOTOS has the lowest T_rate, metric: t_rate, chains: [[{method: lotos}, {method: orig}], [{method: lotos}, {method: c1}]]}
  - {says: Its members are more robust than Orig's, metric: member_robust_if_correct, chains: [[{method: orig}, {method: lotos}]]}
  - {says: Its members are about as robust as C=1's, metric: member_robust_if_correct, chains: [[{method: c1}, {method: lotos}]], between: [-5, 5]}
figure-9: *mixed
table-3:
  - says: TRS < TRS+C=1 < TRS+LOTOS in every block
    metric: one_minus_t_rate
    chains: [[{method: trs}, {method: trs+c1}, {method: trs+lotos}]]
    each: *blocks
  - says: TRS+LOTOS exceeds LOTOS alone
    not_at: [quick]
    metric: one_minus_t_rate
    chains: [[{table: table-1, method: lotos}, {method: trs+lotos}]]
    each: *blocks
table-6:
  - says: Adv < Adv+C=1 < Adv+LOTOS
    metric: one_minus_t_rate
    chains: [[{method: adv}, {method: adv+c1}, {method: adv+lotos}]]
    each: &both {arch: [resnet18, dla]}
  - says: Adv+LOTOS loses at most 0.4 points of accuracy
    metric: accuracy
    chains: [[{method: adv}, {method: adv+lotos}]]
    between: [-0.45, .inf]
    each: *both
table-7:
  - says: Alone < +C=1 < +LOTOS, for TRS and DVERGE
    metric: robust_accuracy
    where: {attack: mora}
    chains:
      - [{method: trs}, {method: trs+c1}, {method: trs+lotos}]
      - [{method: dverge}, {method: dverge+c1}, {method: dverge+lotos}]
  - says: TRS < LOTOS < DVERGE < Adv+LOTOS
    not_at: [quick]
    metric: robust_accuracy
    where: {attack: mora}
    chains: [[{method: trs}, {table: appendix-b9, method: lotos}, {method: dverge}, {table: appendix-b9, method: adv+lotos}]]
appendix-b9:
  - says: Adv+LOTOS and DVERGE cost about the same
    metric: time_ratio_to_orig
    chains: [[{method: dverge}, {method: adv+lotos}]]
    between: [-2, 2]
table-8:
  - {says: LOTOS is highest in each norm, metric: one_minus_t_rate, where: {eps: 0.04}, chains: *lotos-highest, each: {norm: [linf, l2, l1]}}
table-9:
  - {says: Orig < C=1 < LOTOS at each radius, metric: one_minus_t_rate, chains: *trio, each: {eps: [0.02, 0.04, 0.08]}}
  - says: The lead of LOTOS over both grows with the radius
    metric: one_minus_t_rate
    chains: [[{eps: 0.02}, {eps: 0.04}, {eps: 0.08}]]
    lead_of: {method: lotos}
    each: {method: [orig, c1]}
table-12:
  - {says: Orig < C=1 < LOTOS under each attack, metric: robust_accuracy, where: {eps: 0.04}, chains: *trio, each: {attack: [pgd, autoattack, mora]}}
  - says: MORA < AutoAttack < PGD for each method
    metric: robust_accuracy
    where: {eps: 0.04}
    chains: [[{attack: mora}, {attack: autoattack}, {attack: pgd}]]
    each: {method: [orig, c1, lotos]}
table-13:
  - {says: "On average, Orig < C=1 < LOTOS", metric: corruption_accuracy, where: {corruption: mean}, chains: *trio}
  - says: LOTOS is best on most corruptions
    metric: corruption_accuracy
    chains: *lotos-highest
    at_least: 7
    each:
      corruption: [gaussian_noise, gaussian_blur, impulse_noise, motion_blur, pixelate, fog, frost, saturate, shot_noise, zoom_blur, spatter, speckle_noise]
table-4:
  - says: LOTOS adds under 7% to C=1
    metric: time_ratio_to_c1
    chains: [[{}, 1.07]]
    each: {arch: [resnet18, dla], method: [lotos, trs+lotos, adv+lotos]}
  - {says: Clipping costs 2.3 to 2.5 times Orig, metric: time_ratio, chains: [[0, {method: c1}]], between: [2.2, 2.6], each: *both}
figure-6:
  - &norms-near-1 {says: Spectral norms end near 1, metric: spectral_norm, chains: [[0, {}]], between: [0.9, 1.1]}
  - {says: Cross lengths end at or below mal, metric: cross_length, chains: [[{}, 0.55]]}
figure-7:
  - *norms-near-1
  - {says: Cross lengths end near 0.1 or below, metric: cross_length, chains: [[{}, 0.15]]}
robust-training:
  - says: Robust training costs about 7 points of accuracy
    metric: accuracy
    chains: [[{method: robust}, {method: orig}]]
    between: [3, 11]
  - says: It gains about 69 points under attack
    metric: robust_accuracy
    where: &pgd {attack: pgd}
    chains: [[{method: orig}, {method: robust}]]
    between: [59, 79]
baselines:
  - {says: Both ensembles are more accurate than one robust model, metric: accuracy, chains: [[{method: robust}, {}]], each: &others {method: [orig, adp]}}
  - {says: Both are much less robust, metric: robust_accuracy, where: *pgd, chains: [[{}, {method: robust}]], between: [10, .inf], each: *others}
ensemble-size:
  - says: Robust accuracy rises with the number of members
    metric: robust_accuracy
    where: *pgd
    chains: [[{members: 1}, {members: 2}, {members: 8}]]
  - {says: It gains under 0.3 points after 8 members, metric: robust_accuracy, where: *pgd, chains: [[{members: 8}, {members: 16}]], between: [-.inf, 0.3]}
  - {says: Every ensemble is more accurate than one model, metric: accuracy, chains: [[{members: 1}, {}]], each: {members: [2, 4, 8, 12, 16]}}
schemes:
  - says: Eight weaker members match one robust model under attack
    metric: robust_accuracy
    where: *pgd
    chains: [[&one {method: robust, members: 1}, &eight {method: robust, members: 8}]]
    between: [-1, .inf]
  - {says: They are within 1 point of the natural model on clean images, metric: accuracy, chains: [[{method: orig}, *eight]], between: [-1, .inf]}
  - says: "AUC: natural < robust < composite < ensemble < meta-composite"
    metric: auc
    where: *pgd
    chains: [[{method: orig}, *one, {method: composite}, *eight, {method: meta-composite}]]
  - says: The meta-composite beats the robust model on every row
    metric: robust_accuracy
    where: *pgd
    chains: [[*one, {method: meta-composite}]]
    each: {metric: [accuracy, robust_accuracy, auc]}
