"""Spaces with continuous prices. A panel has a slot for each job, window, pool, team or node, with dials to set."""

import math
from collections.abc import Sequence
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.blocks import has_the_turn
from market_env.bidding.outlook import Outlook
from market_env.bidding.supply import BlockValue, Supply
from market_env.bidding.workflows import JobBid, bids_at_worth
from market_env.orders import Order
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, Head, RoleSpaces
from market_env.views.market import JobView, View
from scenarios.errors import InputError

LEVELS: Final = 21  # of a continuous dial, in the discrete form
SWITCH_AT: Final = 0.5  # a dial with choices is at its first below this, so that an action of zeros is a plain one
UNUSED: Final = math.nan  # a setting that makes no difference
Credit = list[tuple[int, float, float]]  # a key, the dollars that it earned and those that it paid


@mypyc_attr(serializable=True)
class Dial:
    """One number of an action, from -1 to 1. It picks one of `choices`, or else a value from `low` to `high`.

    `gates` names, for each choice after the first, a field of the slot that is 1 when it is allowed. A continuous dial
    counts only while its one gate, if it has one, is 1, and the dial named by `switch` is past its first choice.
    """

    def __init__(
        self,
        name: str,
        meaning: str,
        choices: tuple[str, ...] = (),
        gates: tuple[str, ...] = (),
        low: float = 0.0,
        high: float = 1.0,
        switch: str = "",
    ) -> None:
        self.name = name
        self.meaning = meaning
        self.choices = choices
        self.gates = gates
        self.low = low
        self.high = high
        self.switch = switch
        self.by_ratios = low > 0.0  # so that equal turns multiply a price equally

    def setting(self, turn: float) -> float:
        """What a number of the action means: a choice's position, or a value."""
        count = len(self.choices)
        if count:
            if turn < SWITCH_AT:
                return 0.0
            return float(min(1 + int((turn - SWITCH_AT) / (1.0 - SWITCH_AT) * (count - 1)), count - 1))
        share = (min(max(turn, -1.0), 1.0) + 1.0) / 2.0
        if self.by_ratios:
            return self.low * math.pow(self.high / self.low, share)
        return self.low + share * (self.high - self.low)

    def turn(self, setting: float) -> float:
        """The number that gives this setting, or the nearest."""
        count = len(self.choices)
        if math.isnan(setting):
            return setting
        if count:
            return 0.0 if setting == 0.0 else SWITCH_AT + (1.0 - SWITCH_AT) * (setting - 0.5) / (count - 1)
        bounded = min(max(setting, self.low), self.high)
        if self.by_ratios:
            return 2.0 * math.log(bounded / self.low) / math.log(self.high / self.low) - 1.0
        return 2.0 * (bounded - self.low) / (self.high - self.low) - 1.0

    def head(self, name: str) -> Head:
        """Its discrete form."""
        if self.choices:
            return Head(name, self.meaning, self.choices, 0)
        values = [float(f"{self.setting(2.0 * level / (LEVELS - 1) - 1.0):.3g}") for level in range(LEVELS)]
        return Head(name, self.meaning, tuple(values), LEVELS // 2)


class Scene:
    """What the panels share in one tick: the view, what is worked out from it, and the orders so far."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.outlook = Outlook(view)
        self.bids: list[JobBid] = bids_at_worth(view)
        self.has_the_turn = view.forwards is not None and has_the_turn(view)
        self.orders: list[Order] = []
        self.allowances: list[float] = []  # for an owner's teams
        self.hosted_share = 0.0  # of an organisation's traffic
        self.blocked: list[JobView] = [job for job in view.jobs if not job.ready]
        self._block_values: list[BlockValue] = []

    def block_values(self) -> list[BlockValue]:
        """For each open window. They are worked out when first asked for."""
        book = self.view.forwards
        if book is not None and not self._block_values:
            supply = Supply(self.outlook, book)
            self._block_values = supply.block_values(supply.holdings())
        return self._block_values


@mypyc_attr(allow_interpreted_subclasses=True, serializable=True)
class Panel:
    """Some like slots. Each has `fields` fields, of which the first is 1 if its dials can change anything."""

    def __init__(self, name: str, slots: int, fields: int, dials: Sequence[Dial], credited: bool = False) -> None:
        self.name = name
        self.slots = slots
        self.fields = fields
        self.dials = list(dials)
        self.credited = credited  # each slot has its own share of the reward

    def count(self, scene: Scene) -> int:
        """How many slots are filled. It may be more than there are."""
        return 1

    def observe(self, features: Features, scene: Scene, slot: int) -> None:
        """Put a filled slot's fields."""

    def observe_rest(self, features: Features, scene: Scene) -> None:
        """Put any fields that come after all the panels' slots."""

    def decide(self, scene: Scene, slot: int, settings: list[float]) -> None:
        """Act on a filled slot's settings, one for each dial."""

    def finish(self, scene: Scene) -> None:
        """Add any orders that depend on all its slots."""

    def imitate(self, scene: Scene, slot: int, orders: list[Order]) -> list[float]:
        """The settings that come nearest to giving these orders."""
        return [UNUSED] * len(self.dials)

    def key(self, scene: Scene, slot: int) -> int:
        """Whose share of the reward is this slot's. Slots may share one."""
        return slot

    def credit(self, after: View, job_dollars: list[tuple[str, int, int, int]]) -> Credit:
        """The shares of the tick that has just been played."""
        return []


@mypyc_attr(serializable=True)
class DialSpaces(RoleSpaces):
    """The observation is the parts' fields and then each panel's slots. The action is each slot's dials."""

    def __init__(self, parts: Sequence[Part], panels: Sequence[Panel], continuous: bool) -> None:
        self.parts = list(parts)
        self.panels = list(panels)
        self.dials = [dial for panel in panels for _ in range(panel.slots) for dial in panel.dials]
        heads = [
            dial.head(f"{panel.name}_{slot}.{dial.name}")
            for panel in panels
            for slot in range(panel.slots)
            for dial in panel.dials
        ]
        super().__init__(self._observe, self._decide_levels, heads)
        self.continuous = continuous

    def _observe(self, features: Features, view: View) -> None:
        self.observe(features, Scene(view))

    def observe(self, features: Features, scene: Scene) -> None:
        """Put the whole observation."""
        for part in self.parts:
            part.observe(features, scene.view)
        for panel in self.panels:
            filled = panel.slots if features.describing else min(panel.count(scene), panel.slots)
            for slot in range(filled):
                features.enter(panel.name, slot)
                panel.observe(features, scene, 0 if features.describing else slot)
            features.blank((panel.slots - filled) * panel.fields)
        for panel in self.panels:
            panel.observe_rest(features, scene)

    def _decide_levels(self, view: View, action: list[int]) -> list[Order]:
        turns = [
            dial.turn(float(level)) if dial.choices else 2.0 * level / (LEVELS - 1) - 1.0
            for dial, level in zip(self.dials, action)
        ]
        return self.decide(Scene(view), turns)

    def decode_turns(self, view: View, turns: list[float]) -> list[Order]:
        """The orders of a continuous action."""
        return self.decide(Scene(view), turns[: len(self.dials)])

    def decide(self, scene: Scene, turns: list[float]) -> list[Order]:
        """As `decode_turns`, for a scene that has not been acted on."""
        if len(turns) != len(self.dials):
            raise InputError(f"a {scene.view.role}'s action has {len(self.dials)} numbers, got {len(turns)}")
        if scene.view.bankrupt:
            return []
        first = 0
        for panel in self.panels:
            width = len(panel.dials)
            for slot in range(min(panel.count(scene), panel.slots)):
                at = first + slot * width
                panel.decide(scene, slot, [dial.setting(turns[at + place]) for place, dial in enumerate(panel.dials)])
            panel.finish(scene)
            first += panel.slots * width
        return scene.orders

    def imitate(self, view: View, orders: list[Order]) -> list[float]:
        """The continuous action that comes nearest to these orders, with NaN for the dials that make no difference."""
        scene = Scene(view)
        turns: list[float] = []
        for panel in self.panels:
            filled = min(panel.count(scene), panel.slots)
            for slot in range(filled):
                turns += [dial.turn(setting) for dial, setting in zip(panel.dials, panel.imitate(scene, slot, orders))]
            turns += [UNUSED] * ((panel.slots - filled) * len(panel.dials))
        return turns

    def keys(self, scene: Scene, panel: Panel) -> list[int]:
        """For each of a panel's slots, whose share of the reward is its own, or 0 if it is empty."""
        filled = min(panel.count(scene), panel.slots)
        return [panel.key(scene, slot) for slot in range(filled)] + [0] * (panel.slots - filled)
