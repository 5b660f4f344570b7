"""Ensembles in every form, MORA, and masked gradients."""

import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import attacks
import bench
from attacks import Victim
from attacks.algorithms.mora import reweighed_loss
from attacks.engine import State
from attacks.models.reader import Outputs

EPS = 0.12


class Opaque(nn.Module):
    """Shared preprocessing, members in a plain list, and calls that bypass hooks."""

    def __init__(self, ensemble, combine):
        super().__init__()
        self.standardise, self.combine = ensemble.members[0].standardise, combine
        self.models = [copy.deepcopy(member[1:]).train() for member in ensemble.members]

    def forward(self, images):
        return self.combine(torch.stack([model.forward(self.standardise(images)) for model in self.models]))


COMBINERS = {
    "softmax": lambda z: z.softmax(2).mean(0),
    "logits": lambda z: z.mean(0),
    "voting": lambda z: nn.functional.one_hot(z.argmax(2), 10).sum(0),
}


@pytest.fixture
def few(digits):
    return digits[0][:100], digits[1][:100]


@pytest.mark.parametrize("mode", COMBINERS)
def test_members_and_combiner_of_an_opaque_ensemble_are_found(ensemble, few, mode):
    victim = Victim(Opaque(ensemble, COMBINERS[mode]), few[0])
    assert victim.reading.combine == mode
    for found, member in zip(victim.members(), ensemble.members, strict=True):
        torch.testing.assert_close(found.decide(few[0]), member(few[0]).detach(), atol=1e-4, rtol=1e-4)
        assert len(found.members()) == 1


def test_members_that_take_keywords_and_return_objects(ensemble, few):
    class Wrapped(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, *, pixel_values):
            return SimpleNamespace(logits=self.inner(pixel_values))

    class Summed(nn.ModuleDict):
        def forward(self, images):
            return sum(member(pixel_values=images).logits for member in self.values())

    model = Summed({str(number): Wrapped(member) for number, member in enumerate(ensemble.members)})
    torch.testing.assert_close(Victim(model, few[0]).members()[2].decide(few[0]), ensemble.members[2](few[0]).detach())


def test_list_and_module_give_the_same_figures(ensemble, few):
    as_list = bench.evaluate(list(ensemble.members), *few, eps=EPS)
    as_module = bench.evaluate(Opaque(ensemble, COMBINERS["softmax"]), *few, eps=EPS)
    assert abs(as_list.results[0].robust - as_module.results[0].robust) <= 1
    assert as_list.transfer.t_rate == pytest.approx(as_module.transfer.t_rate, abs=0.03)
    assert [row[index] for index, row in enumerate(as_list.transfer.rates)] == [None] * 3


def test_members_that_return_probabilities_are_averaged_as_such(ensemble, few):
    victim = Victim([nn.Sequential(member, nn.Softmax(1)) for member in ensemble.members], few[0])
    torch.testing.assert_close(victim.decide(few[0]).exp(), ensemble(few[0]).exp().detach())


def test_vote_goes_to_the_majority_and_ties_to_the_more_confident():
    class Constant(nn.Module):
        def __init__(self, *logits):
            super().__init__()
            self.logits = torch.tensor([logits])

        def forward(self, images):
            return self.logits

    timid, bold = Constant(0.1, 0, 0), Constant(0, 9, 0)
    assert attacks.Ensemble([timid, timid, bold], "vote")(None).argmax() == 0
    assert attacks.Ensemble([timid, timid, bold], "softmax")(None).argmax() == 1
    assert attacks.Ensemble([timid, bold], "vote")(None).argmax() == 1


@pytest.mark.parametrize("mode", COMBINERS)
def test_cascade_leaves_no_more_than_mora_and_apgd(ensemble, few, mode):
    summary = bench.evaluate(
        Opaque(ensemble, COMBINERS[mode]), *few, "cascade,mora,apgd", eps=EPS, options={"steps": 30}
    )
    cascade, mora, apgd = summary.results
    assert 5 < cascade.robust <= (mora.survivors & apgd.survivors).sum()
    assert mora.robust <= apgd.robust
    assert cascade.forward_passes < mora.forward_passes


def test_mora_weights_are_the_slopes_of_the_log_margin():
    logits = torch.tensor([[[2.0, 1, 0], [3, 0.5, -1], [0, 2, 1]]], requires_grad=True)
    state = State(labels=torch.tensor([0]), rival=torch.tensor([1]))
    soft, pooled = (0.2 * logits.detach()).softmax(2)[0], logits.detach().softmax(2).mean(1)[0]
    weights = soft[:, 1] * (soft[:, 0] / pooled[0] + (1 - soft[:, 1]) / pooled[1]) * torch.tensor([1, 1, 0])
    (gradient,) = torch.autograd.grad(
        reweighed_loss(Outputs(None, None, logits), state, mode="softmax", beta=1), logits
    )
    torch.testing.assert_close(gradient[0, :, 1], weights / weights.sum())


class Masked(nn.Module):
    def __init__(self, inner, mask):
        super().__init__()
        self.inner, self.mask = inner, mask

    def forward(self, images):
        if self.mask == "rounding":
            return self.inner((images * 7).round() / 7)
        if self.mask == "ripples":  # tiny in value, but they swamp the gradient
            return self.inner(images + 1e-4 * (1e6 * images).sin())
        return (10 * self.inner(images).log_softmax(1).exp()).tanh()


@pytest.mark.parametrize("mask", ["rounding", "saturation", "ripples"])
def test_masked_gradients_do_not_fool_cascade(ensemble, few, mask):
    summary = bench.evaluate(
        Masked(ensemble.members[0], mask), *few, "cascade,square", eps=EPS, options={"queries": 1000}
    )
    cascade, square = summary.results
    assert cascade.robust <= square.robust < 80


def test_effort_spends_more_and_leaves_no_more(ensemble, few):
    usual, more = (bench.evaluate(ensemble, *few, eps=EPS, options={"effort": effort}).results[0] for effort in (1, 2))
    assert more.robust <= usual.robust
    assert more.backward_passes > 1.5 * usual.backward_passes


def test_members_keep_the_preprocessing_of_a_hook_on_the_ensemble(ensemble, digits):
    hooked = attacks.Ensemble(ensemble.members)
    hooked.register_forward_pre_hook(lambda module, given: 1 - given[0])
    first, *_ = attacks.Victim(hooked, digits[0]).members()
    assert torch.equal(first.predict(1 - digits[0]), ensemble.members[0](digits[0]).argmax(1))
