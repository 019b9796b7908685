"""Requests as a fluid: a queue and a batch carried from tick to tick, with queueing formulas for the spread."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.serving.backend import FULL_PACE, Replica, Report
from market_env.serving.prefixes import PrefixCache, stated_hit_chance
from scenarios.traffic import Mix, Request, Traffic

SETTLED_S: Final = 60.0  # a stretch this long is solved in one piece
SETTLING_S: Final = 10.0
PIECES: Final = 5  # of a shorter stretch
# These were fitted to the request-level backend.
NEAR_SATURATION: Final = 0.8  # of capacity
NEARLY_FULL: Final = 0.9  # of the largest batch
LEAST_DECODE_SHARE: Final = 0.02  # of a replica's time, however many prompts come
MOST_PREFILL_LOAD: Final = 0.98  # keeps the queueing formula finite; overload shows in the backlog instead
LEAST_SLACK: Final = 0.003  # of capacity, likewise
WANDER: Final = 4.0  # the higher, the likelier that a batch wanders up to its cap
TPOT_SHARPNESS: Final = 14.0  # requests differ in their time per token by about a tenth


class _Piece:
    """What holds through one piece of a tick. Rates are requests per second, over all replicas."""

    def __init__(self, replica: Replica, mix: Mix, replicas: int, speed: float, seconds: float, active: float) -> None:
        self.speed = speed
        self.seconds = seconds
        self.prefillers = replica.prefill_replicas(replicas, mix) if replica.split else replicas
        self.decoders = replicas - self.prefillers if replica.split else replicas
        self.steps = replica.decode_steps(mix)  # of a mean request
        self.most = replica.most_requests(mix)  # on a replica at once
        self.full = self.most if replica.split else replica.full_batch(mix)  # that decode at once under overload
        self.batch = min(active / self.decoders, self.full)  # on each decoder, as the piece opens
        self.context_tokens = mix.prompt_tokens + mix.output_tokens / 2.0

        # A full cache admits on prompts alone, so growing outputs evict some requests to be prefilled again.
        self.evicted_share = 0.0
        cache_bound = (self.full + 1.0) * self.context_tokens >= replica.kv_tokens * replica.ordinary_room
        if cache_bound and self.batch >= NEARLY_FULL * self.full and not replica.priority_routing:
            self.evicted_share = 0.5 * mix.output_tokens / self.context_tokens
        beside = 0.0 if replica.split else self.batch  # requests that decode while a prompt is prefilled
        self.prefill_s = replica.prefill_s(beside, mix) * (1.0 + self.evicted_share) / speed
        self.stolen_s = 0.0 if replica.split else self.prefill_s  # from decoding, by each prompt
        self.chunks = (
            mix.prompt_tokens * (1.0 - mix.cached_share) / max(replica.chunk_tokens - beside * (replica.depth + 1), 1.0)
        )

        # Intake is limited by tokens per step, and by room in the batch as it fills and drains.
        by_tokens = self.prefillers / (self.prefill_s + self.chunks * (replica.decode_s(beside, mix) / speed))
        full_cycle_s = self.steps * replica.decode_s(self.full, mix) / speed + self.full * self.stolen_s
        self.drain = FULL_PACE * self.decoders * self.full / full_cycle_s
        self.room = max(min(by_tokens, self.drain + (self.decoders * self.full - active) / seconds), 1e-9)


def _chance_of_waiting(load: float, servers: float) -> float:
    """Sakasegawa's approximation to Erlang C."""
    return math.pow(min(load, 1.0), math.sqrt(2.0 * (servers + 1.0)) - 1.0)


def _share_below(start: float, end: float, limit: float) -> float:
    """Of a straight line from start to end."""
    low = min(start, end)
    high = max(start, end)
    if high <= limit:
        return 1.0
    if low >= limit:
        return 0.0
    return (limit - low) / (high - low)


@mypyc_attr(serializable=True)
class PerTick:
    """The quick backend. It owns a queue and a batch, both as real numbers of requests."""

    def __init__(self) -> None:
        self.mix = Mix([(1.0, 1.0, 1.0)])
        self.rate = 0.0
        self.priority_share = 0.0
        self.queue = 0.0
        self.priority_queue = 0.0  # the part of the queue that has priority
        self.lately: list[tuple[float, float]] = []  # (seconds, arrival rate) within the timeout, newest first
        self.active = 0.0
        # Of the requests not yet served, those that will meet the SLO.
        self.good = 0.0
        self.good_tokens = 0.0
        self.good_priority_tokens = 0.0
        # Reports count whole requests; fractions are carried over.
        self.open = 0
        self.served = 0.0
        self.dropped = 0.0
        self.evictions = 0.0
        self.tally = Report()
        # The wait for a prefill slot in the current piece: its chance and its mean.
        self.wait_chance = 0.0
        self.wait_s = 0.0
        # Prefix caches: real ones for requests with block ids, or else a count of what each replica has seen.
        self.now_s = 0.0
        self.with_blocks: list[Request] = []  # still to arrive, last first
        self.caches: list[PrefixCache] = []
        self.seen: list[float] = []
        self.kv_tokens = 0.0
        self.turn = 0

    def submit(self, traffic: Traffic) -> None:
        """Take the tick's arrivals, as a rate and a mix of lengths."""
        if traffic.count:
            self.mix = traffic.mix
        self.rate = traffic.count / traffic.seconds
        self.priority_share = traffic.priority_share
        self.open += traffic.count
        self.now_s = traffic.tick * traffic.seconds
        self.with_blocks = [request for request in traffic.listed[::-1] if request.blocks]

    def _cached_share(self, replica: Replica, replicas: int, seconds: float) -> float:
        """Of the prompts that arrive in this stretch."""
        kept = replicas if self.kv_tokens == replica.kv_tokens else 0  # a reload empties them
        self.kv_tokens = replica.kv_tokens
        self.seen = self.seen[:kept]
        self.caches = self.caches[:kept]
        while len(self.seen) < replicas:
            self.seen.append(0.0)
            self.caches.append(PrefixCache())
        found, asked = 0.0, 0.0
        while self.with_blocks and self.with_blocks[-1].arrival_s < self.now_s:
            request = self.with_blocks.pop()
            self.turn = self.turn + 1
            found += self.caches[self.turn % replicas].take(request, replica) if replicas else 0
            asked += request.prompt_tokens
        for at in range(replicas if self.rate and not asked else 0):
            mix = self.mix
            coming = self.rate * seconds / replicas
            chance = stated_hit_chance(replica, mix.prompt_tokens, mix.output_tokens, self.seen[at], coming)
            found = found + chance * replica.prefix_share
            asked = asked + 1.0
            self.seen[at] += coming
        return min(found / asked, 1.0 - 1.0 / max(self.mix.prompt_tokens, 1.0)) if asked else 0.0

    def advance(self, replica: Replica, replicas: int, speed: float, seconds: float) -> None:
        """Serve for so long, in a few pieces."""
        self.now_s += seconds
        if replica.prefix_caching and (replica.prefix_share or self.with_blocks or self.caches):
            share = self._cached_share(replica, replicas, seconds)
            self.mix = Mix(self.mix.points)  # the one that was given is shared
            self.mix.cached_share = share
            self.tally.cached_tokens += share * self.rate * seconds * self.mix.prompt_tokens
        if self.open == 0:
            return
        pieces = 1 if seconds >= SETTLED_S else min(PIECES, math.ceil(seconds))
        if pieces == 1 and replicas >= (2 if replica.split else 1):
            # Near saturation the outcome turns on the batch size, so let the batch settle first.
            if self.rate > NEAR_SATURATION * replicas * replica.requests_per_s(replica.full_batch(self.mix), self.mix):
                for _ in range(3):
                    self._flow(replica, replicas, speed, SETTLING_S)
                seconds -= 3.0 * SETTLING_S
            self._flow(replica, replicas, speed, seconds)
            return
        for _ in range(pieces):
            if replicas < (2 if replica.split else 1):
                self._stand_still(replica, seconds / pieces)
            else:
                self._flow(replica, replicas, speed, seconds / pieces)

    def _stand_still(self, replica: Replica, seconds: float) -> None:
        self.queue += self.active + self.rate * seconds
        self.active = 0.0
        self.good = 0.0
        self.good_tokens = 0.0
        self.good_priority_tokens = 0.0
        self._time_out(replica, seconds)
        tally = self.tally
        tally.ttft_p50_s = tally.ttft_p95_s = tally.ttft_p99_s = replica.timeout_s
        tally.kv_occupancy = 0.0

    def _time_out(self, replica: Replica, seconds: float) -> None:
        """The queue is first come, first served, so it holds at most the arrivals within the timeout."""
        if self.lately and self.lately[0][1] == self.rate:
            seconds += self.lately.pop(0)[0]
        self.lately.insert(0, (seconds, self.rate))
        recent, left_s = 0.0, replica.timeout_s
        for index, (span_s, rate) in enumerate(self.lately):
            recent += min(span_s, left_s) * rate
            left_s -= span_s
            if left_s <= 0.0:
                del self.lately[index + 1 :]
                break
        late = max(self.queue - recent, 0.0)
        self.queue -= late
        self.dropped += late
        self.priority_queue = min(self.priority_queue, min(self.queue, recent * self.priority_share))

    def _flow(self, replica: Replica, replicas: int, speed: float, seconds: float) -> None:
        """Take requests in, move the batch on, judge the arrivals, and carry over what is left."""
        mix = self.mix
        piece = _Piece(replica=replica, mix=mix, replicas=replicas, speed=speed, seconds=seconds, active=self.active)
        intake = min(self.rate + self.queue / seconds, piece.room)
        decode_share = max(1.0 - intake * piece.stolen_s / piece.decoders, LEAST_DECODE_SHARE)
        inflow = (self.active + intake * seconds) / piece.decoders
        batch = self._next_batch(replica, piece, inflow, decode_share)

        step_s = replica.decode_s(min(batch + 1.0, max(piece.full, 1.0)), mix) / speed
        tpot_s = step_s / decode_share * piece.steps / max(mix.output_tokens - 1.0, 1.0)
        base_s = replica.decode_s(0.0 if replica.split else batch, mix) / speed
        self._set_wait(piece, intake, batch, base_s)
        floor_s = replica.cost.request_s + min(batch, 1.0) * step_s / (1.0 + piece.prefillers)
        if replica.split:
            floor_s += replica.cost.transfer_s(mix.prompt_tokens)
        self._judge(replica, piece, floor_s, base_s, tpot_s)

        self.queue = max(self.queue + (self.rate - intake) * seconds, 0.0)
        self.priority_queue = max(self.priority_queue + (self.rate * self.priority_share - piece.room) * seconds, 0.0)
        self._time_out(replica, seconds)
        self.active = batch * piece.decoders
        self.evictions += piece.evicted_share * intake * seconds
        self._serve((inflow - batch) * piece.decoders, inflow * piece.decoders)
        self.tally.kv_occupancy = min(self.active * piece.context_tokens / (replicas * replica.kv_tokens), 1.0)
        self.tally.itl_p50_s = tpot_s

    def _next_batch(self, replica: Replica, piece: _Piece, inflow: float, decode_share: float) -> float:
        """One implicit step of Little's law: batch = inflow - turnover x batch / step time.

        With the step time taken as linear around the batch size, that is a quadratic, and this its positive root.
        """
        batch = piece.batch
        turnover = piece.seconds * decode_share * piece.speed / piece.steps
        for _ in range(2):
            step_s = replica.decode_s(batch, self.mix)
            slope = replica.decode_s(batch + 1.0, self.mix) - step_s
            base = step_s - slope * batch
            middle = base + turnover - inflow * slope
            root = (math.sqrt(middle * middle + 4.0 * slope * inflow * base) - middle) / (2.0 * slope)
            batch = min(root, min(piece.full, inflow))
        return batch

    def _set_wait(self, piece: _Piece, intake: float, batch: float, base_s: float) -> None:
        """A prompt waits for other prompts, or if that is likelier, for a place in the batch."""
        mix = self.mix
        prompt_s = piece.prefill_s + piece.chunks * base_s
        load = min(intake * prompt_s / piece.prefillers, MOST_PREFILL_LOAD)
        spread = mix.prompt_squared / (mix.prompt_tokens * mix.prompt_tokens)
        self.wait_chance = _chance_of_waiting(load, piece.prefillers)
        self.wait_s = spread * prompt_s / (2.0 * piece.prefillers * (1.0 - load))

        places = piece.most * piece.decoders
        place_chance = _chance_of_waiting(batch / piece.most, places)
        # Near saturation a larger batch hardly serves faster, so over a long piece it wanders up to its cap.
        if piece.seconds >= SETTLING_S:
            place_chance = max(place_chance, math.pow(min(intake / piece.drain, 1.0), max(places / WANDER, 1.0)))
        if place_chance > self.wait_chance:
            place_wait_s = 0.5 / (piece.drain * max(1.0 - intake / piece.drain, LEAST_SLACK))
            self.wait_chance = place_chance
            self.wait_s = max(self.wait_s, place_wait_s)

    def _judge(self, replica: Replica, piece: _Piece, floor_s: float, base_s: float, tpot_s: float) -> None:
        """Work out which of this piece's arrivals will meet the SLO, and the TTFT that they will see.

        Every first token takes `floor_s`, and `base_s` more for each chunk of its prompt.
        """
        mix, share = self.mix, self.priority_share
        jumping_share = share if replica.priority_routing else 0.0  # of the arrivals, that go ahead of the rest
        # The time to clear the queue as the piece opens and as it closes: for all, and for those that jump it.
        backlog_s = self.queue / piece.room
        next_backlog_s = backlog_s + (self.rate / piece.room - 1.0) * piece.seconds
        priority_backlog_s = self.priority_queue / piece.room
        next_priority_backlog_s = priority_backlog_s + (self.rate * jumping_share / piece.room - 1.0) * piece.seconds
        priority_wait_s = min((piece.prefill_s + base_s) / 2.0, self.wait_s)  # for the step that is under way
        slowness = min(tpot_s / replica.slo_tpot_s, 10.0)
        fast_enough = self.rate * piece.seconds / (1.0 + math.pow(slowness, TPOT_SHARPNESS))  # in their later tokens

        shorter_share = 0.0
        median_s = 0.0
        longest_s = 0.0
        for prompt, output, weight in mix.points:
            chunks = math.ceil(prompt * (1.0 - mix.cached_share) / replica.chunk_tokens)
            unqueued_s = floor_s + chunks * base_s + piece.prefill_s * prompt / mix.prompt_tokens
            if shorter_share < 0.5:
                median_s = unqueued_s
            if shorter_share < 0.99:
                longest_s = unqueued_s
            shorter_share += weight
            margin_s = min(replica.slo_ttft_s - unqueued_s, replica.timeout_s)
            if margin_s <= 0.0:
                continue
            ordinary_on_time = self._on_time(margin_s, backlog_s, next_backlog_s, self.wait_s)
            priority_on_time = ordinary_on_time
            if jumping_share:
                priority_on_time = self._on_time(margin_s, priority_backlog_s, next_priority_backlog_s, priority_wait_s)
            good = fast_enough * weight * (share * priority_on_time + (1.0 - share) * ordinary_on_time)
            self.good += good
            self.good_tokens += good * (prompt + output)
            self.good_priority_tokens += fast_enough * weight * share * priority_on_time * (prompt + output)

        queued_s = min(max(next_backlog_s, 0.0), replica.timeout_s)
        self.tally.ttft_p50_s = median_s + queued_s + self._wait_exceeded_s(0.5, replica)
        self.tally.ttft_p95_s = longest_s + queued_s + self._wait_exceeded_s(0.05, replica)
        self.tally.ttft_p99_s = longest_s + queued_s + self._wait_exceeded_s(0.01, replica)

    def _on_time(self, margin_s: float, backlog_s: float, next_backlog_s: float, mean_wait_s: float) -> float:
        """The share of arrivals for which neither the backlog nor a chance wait takes up the margin."""
        unlucky_share = self.wait_chance * math.exp(-margin_s / mean_wait_s)
        return _share_below(backlog_s, next_backlog_s, margin_s) * (1.0 - unlucky_share)

    def _wait_exceeded_s(self, share: float, replica: Replica) -> float:
        if self.wait_chance <= share:
            return 0.0
        return min(self.wait_s * math.log(self.wait_chance / share), replica.slo_ttft_s * 4.0)

    def _serve(self, ended: float, in_batch: float) -> None:
        tally = self.tally
        self.served += ended
        tally.output_tokens += ended * self.mix.output_tokens
        share = ended / max(in_batch, max(self.good, 1e-12))
        tally.compliant += self.good * share
        tally.compliant_tokens += self.good_tokens * share
        tally.compliant_priority_tokens += self.good_priority_tokens * share
        self.good *= 1.0 - share
        self.good_tokens *= 1.0 - share
        self.good_priority_tokens *= 1.0 - share

    def report(self) -> Report:
        """The tick, in whole requests."""
        report = self.tally
        self.tally = Report()
        report.served = min(max(int(self.served + 0.5), 0), self.open)
        report.dropped = min(max(int(self.dropped + 0.5), 0), self.open - report.served)
        report.evictions = int(self.evictions)
        self.served -= report.served
        self.dropped -= report.dropped
        self.evictions -= report.evictions
        self.open -= report.served + report.dropped
        report.queued = min(int(self.queue + 0.5), self.open)
        report.active = self.open - report.queued
        return report
