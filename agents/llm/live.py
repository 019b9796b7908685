"""Times a real OpenAI-compatible server: a sweep for `calibrate`, and a serving backend."""

import asyncio
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any

from agents.llm.endpoint import Endpoint, failure
from market_env.serving.backend import Replica, Report
from scenarios.traffic import Request, Traffic

WORDS = "the of and to in is it that was for on are as with they at be this from have or by one had not but".split()  # noqa: SIM905
TEMPLATE_TOKENS = 64  # set aside for what a chat template adds to a prompt
MOST_SAMPLED = 256  # requests in a stretch


@dataclass(frozen=True)
class Timing:
    """One request. If it has a `fault`, the rest means nothing."""

    fault: str = ""
    ttft_s: float = 0.0
    tpot_s: float = 0.0
    prompt_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Server:
    url: str
    model: str
    timeout_s: float = 120.0  # for a whole request
    key_variable: str = ""  # the environment variable that holds its key

    async def _time(self, endpoint: Any, request: Request) -> Timing:
        words = " ".join(Random().choices(WORDS, k=request.prompt_tokens))  # never the same, so never cached
        sent_s, times_s, finished, usage = time.perf_counter(), [], False, None
        try:
            async with asyncio.timeout(self.timeout_s):
                stream = await endpoint.chat.completions.create(
                    model=self.model,
                    messages=[{"role": "user", "content": words}],
                    max_tokens=request.output_tokens,
                    stream=True,
                    stream_options={"include_usage": True},
                    extra_body={"ignore_eos": True},
                )
                async for chunk in stream:
                    usage = chunk.usage or usage
                    for choice in chunk.choices:
                        said = choice.delta.model_dump(include={"content", "reasoning", "reasoning_content"})
                        times_s += [time.perf_counter()] * any(said.values())
                        finished |= choice.finish_reason in ("stop", "length")
        except Exception as error:
            return Timing(failure(error))
        if not (finished and times_s):
            return Timing("a broken stream")
        prompt, output = (
            (usage.prompt_tokens, usage.completion_tokens) if usage else (request.prompt_tokens, len(times_s))
        )
        return Timing("", times_s[0] - sent_s, (times_s[-1] - times_s[0]) / max(output - 1, 1), prompt, output)

    def send(self, requests: Sequence[Request], clients: int) -> tuple[list[Timing], float]:
        """Each no sooner than its `arrival_s`, with at most so many open. Also returns the seconds that it all took."""
        endpoint = Endpoint(self.url, self.key_variable).client()

        async def one(request: Request, places: asyncio.Semaphore) -> Timing:
            await asyncio.sleep(request.arrival_s)
            async with places:
                return await self._time(endpoint, request)

        async def every() -> tuple[list[Timing], float]:
            async with endpoint:
                _ = endpoint.chat.completions  # its import is slow, and no request's time
                places, started_s = asyncio.Semaphore(clients), time.perf_counter()
                return await asyncio.gather(*(one(own, places) for own in requests)), time.perf_counter() - started_s

        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs a loop
            return thread.submit(asyncio.run, every()).result()


def measure(server: Server, clients: int, count: int, prompt_tokens: int, output_tokens: int) -> dict[str, Any]:
    """One closed-loop run, as a row for `calibrate`. After a failure it has no timings, which would be too good."""
    timings, seconds = server.send([Request(0.0, prompt_tokens, output_tokens)] * count, clients)
    faults = [own.fault for own in timings if own.fault]
    row = {"load": "closed_loop", "concurrency": clients, "num_requests": count, "failures": len(faults)}
    if faults:
        return row | {"input_tokens": prompt_tokens, "output_tokens": output_tokens, "cause": faults[0]}
    return row | {
        "input_tokens": fmean(own.prompt_tokens for own in timings),
        "output_tokens": fmean(own.output_tokens for own in timings),
        "ttft_ms": 1e3 * fmean(own.ttft_s for own in timings),
        "tpot_ms": 1e3 * fmean(own.tpot_s for own in timings) or None,
        "output_tok_s": sum(own.output_tokens for own in timings) / seconds,
    }


class Live:
    """Call it to make a backend, in which the server stands for one replica. All that it makes share its tokens.

    In each stretch it sends one replica's share of the first `window_s` seconds, with lengths times `scale`, and
    all the stretch's requests fare as those did. Once the tokens are used, they fare as the last sample did.
    """

    def __init__(self, server: Server, most_tokens: int = 100_000, window_s: float = 2.0, scale: float = 1.0) -> None:
        self.server, self.window_s, self.scale = server, window_s, scale
        self.tokens_left, self.ran_out = most_tokens, False

    def __call__(self) -> "LiveBackend":
        return LiveBackend(self)

    def sample(self, requests: list[Request]) -> list[Timing]:
        scaled = [
            Request(
                own.arrival_s - requests[0].arrival_s,
                max(round(own.prompt_tokens * self.scale), 1),
                max(round(own.output_tokens * self.scale), 2),
            )
            for own in requests[:MOST_SAMPLED]
            if own.arrival_s - requests[0].arrival_s <= self.window_s
        ]
        tokens = sum(own.prompt_tokens + own.output_tokens + TEMPLATE_TOKENS for own in scaled)
        if tokens > self.tokens_left:  # a part of a sample would be a lighter load
            if not self.ran_out:
                print(
                    "live: the cap on tokens is reached, so the last sample, if any, stands for the rest.",
                    file=sys.stderr,
                )
            self.ran_out = True
        if self.ran_out:
            return []
        self.tokens_left -= tokens
        return self.server.send(scaled, MOST_SAMPLED)[0]


class LiveBackend:
    def __init__(self, live: Live) -> None:
        self.live, self.timings = live, [Timing("not measured")]

    def submit(self, traffic: Traffic) -> None:
        self.requests, self.now_s, self.tally = traffic.requests(), traffic.tick * traffic.seconds, Report()

    def advance(self, replica: Replica, replicas: int, speed: float, seconds: float) -> None:
        self.now_s += seconds
        due = [own for own in self.requests if own.arrival_s < self.now_s + 1e-6]
        self.requests, tally = self.requests[len(due) :], self.tally
        if not (replicas and due):
            tally.dropped += len(due)
            return
        self.timings = self.live.sample(due[::replicas]) or self.timings
        good = [own for own in self.timings if not own.fault]
        met = sum(own.ttft_s <= replica.slo_ttft_s and own.tpot_s <= replica.slo_tpot_s for own in good) / len(
            self.timings
        )
        served = round(len(due) * len(good) / len(self.timings))
        tally.served, tally.dropped = tally.served + served, tally.dropped + len(due) - served
        tally.compliant += min(met * len(due), served)
        for own in due:
            tally.output_tokens += own.output_tokens * served / len(due)
            tally.compliant_tokens += met * (own.prompt_tokens + own.output_tokens)
            tally.compliant_priority_tokens += met * (own.prompt_tokens + own.output_tokens) * own.priority
        if good:
            ttfts_s = sorted(own.ttft_s for own in good)
            tally.ttft_p50_s, tally.ttft_p95_s, tally.ttft_p99_s = (
                ttfts_s[int(q * len(good))] for q in (0.5, 0.95, 0.99)
            )
            tally.itl_p50_s = sorted(own.tpot_s for own in good)[len(good) // 2]

    def report(self) -> Report:
        return self.tally
