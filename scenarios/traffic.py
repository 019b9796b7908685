"""From a service and a seed, the requests of each tick."""

from mypy_extensions import mypyc_attr

from scenarios.randomness import Redraws, integer, poisson, redraw, seed_at, series, stream, weighted
from scenarios.schema.serving import Hosting, Service

POINTS = 6  # prompt lengths that stand for a whole range or sample


@mypyc_attr(serializable=True)
class Request:
    """One request. Its arrival is in seconds from the episode's start."""

    def __init__(self, arrival_s: float, prompt_tokens: int, output_tokens: int, priority: bool = False) -> None:
        self.arrival_s = arrival_s
        self.prompt_tokens = prompt_tokens
        self.output_tokens = output_tokens
        self.priority = priority
        self.blocks: tuple[int, ...] = ()  # its prompt's ids, if a trace gives them
        self.prefix = -1  # or else which shared prefix it opens with


@mypyc_attr(serializable=True)
class Mix:
    """A few weighted (prompt, output, weight) points, shortest first, that summarise request lengths."""

    def __init__(self, points: list[tuple[float, float, float]]) -> None:
        total = 0.0
        for point in points:
            total += point[2]
        self.points = [(prompt, output, weight / total) for prompt, output, weight in sorted(points)]
        self.prompt_tokens = 0.0
        self.prompt_squared = 0.0
        self.output_tokens = 0.0
        self.cached_share = 0.0  # of the prompts' tokens, found in a prefix cache
        for prompt, output, weight in self.points:
            self.prompt_tokens += weight * prompt
            self.prompt_squared += weight * prompt * prompt
            self.output_tokens += weight * output

    def context_tokens(self) -> float:
        """What a mean request holds, halfway through its output."""
        return self.prompt_tokens + self.output_tokens / 2.0


def declared_mix(hosting: Hosting) -> Mix:
    """The mix of the lengths that a service declares."""
    points: list[tuple[float, float, float]] = []
    for kind in hosting.lengths:
        low, high = kind.prompt_tokens
        count = POINTS if high > low else 1
        output = (kind.output_tokens[0] + kind.output_tokens[1]) / 2.0
        points += [(low + (high - low) * (i + 0.5) / count, output, kind.weight / count) for i in range(count)]
    return Mix(points)


def sampled_mix(requests: list[Request]) -> Mix:
    """The mix of these requests' lengths."""
    lengths = sorted([(request.prompt_tokens, request.output_tokens) for request in requests])
    groups = min(len(lengths), 2 * POINTS)
    points: list[tuple[float, float, float]] = []
    for group in range(groups):
        part = lengths[group * len(lengths) // groups : (group + 1) * len(lengths) // groups]
        size = float(len(part))
        points.append((sum([pair[0] for pair in part]) / size, sum([pair[1] for pair in part]) / size, size))
    return Mix(points)


@mypyc_attr(serializable=True)
class Traffic:
    """One tick's arrivals: `count` and `mix` for a model of averages, `requests()` for one of individuals."""

    def __init__(self, source: "TrafficSource", tick: int, drawn: int, listed: list[Request], mix: Mix) -> None:
        self.source = source
        self.tick = tick
        self.drawn = drawn
        self.listed = listed
        self.mix = mix
        self.count = drawn + len(listed)
        self.seconds = source.tick_s
        self.priority_share = source.priority_share

    def requests(self) -> list[Request]:
        """In arrival order, with times from the start of the episode."""
        source = self.source
        rng = stream(seed_at(source.seed, source.redraws, self.tick), f"requests/{source.seat}/{self.tick}")
        kinds = source.hosting.lengths
        weights = [kind.weight for kind in kinds]
        total = sum(weights, 0.0)
        requests = list(self.listed)
        for _ in range(self.drawn):
            kind = kinds[weighted(rng, weights, total)]
            arrival_s = (self.tick + rng.random()) * self.seconds
            prompt = integer(rng, kind.prompt_tokens[0], kind.prompt_tokens[1])
            requests.append(Request(arrival_s, prompt, integer(rng, kind.output_tokens[0], kind.output_tokens[1])))
        for request in requests:
            request.priority = rng.random() < self.priority_share
        if source.hosting.prefix_share:
            for request in requests:
                request.prefix = integer(rng, 0, source.hosting.prefixes - 1)
        requests.sort(key=lambda request: request.arrival_s)
        return requests


@mypyc_attr(serializable=True)
class TrafficSource:
    """Draws one service's requests for an episode."""

    def __init__(
        self, hosting: Hosting, seat: str, seed: int, ticks: int, tick_s: float, redraws: Redraws = ()
    ) -> None:
        self.hosting = hosting
        self.seat = seat
        self.seed = seed
        self.redraws = redraws
        self.tick_s = tick_s
        self.mix = declared_mix(hosting)
        self.priority_share = 0.0
        self.counts = [0] * ticks
        self.listed: dict[int, list[Request]] = {}
        if isinstance(hosting, Service):
            self._plan(hosting, ticks)

    def _plan(self, service: Service, ticks: int) -> None:
        self.priority_share = service.priority_share
        blocks = service.trace_blocks if len(service.trace_blocks) == len(service.trace) else ()
        for row, (arrival_s, prompt, output) in enumerate(service.trace):
            request = Request(arrival_s, prompt, output)
            request.blocks = blocks[row] if blocks else ()
            self.listed.setdefault(int(arrival_s / self.tick_s), []).append(request)
        if service.trace:
            self.mix = sampled_mix([request for requests in self.listed.values() for request in requests])
        else:
            rates = series(service.requests_per_s, self.seed, f"rate/{self.seat}", ticks, self.tick_s, self.redraws)
            name = f"counts/{self.seat}"
            rng = stream(self.seed, name)
            for tick, rate in enumerate(rates):
                redraw(rng, name, self.redraws, tick)
                self.counts[tick] = poisson(rng, rate * self.tick_s)
        if service.long_prompt:
            every = service.long_prompt.every_ticks
            for tick in range(every - 1, ticks, every):
                request = Request(tick * self.tick_s, service.long_prompt.tokens, int(self.mix.output_tokens))
                self.listed.setdefault(tick, []).append(request)

    def at(self, tick: int, routed: int, longest_tokens: float) -> tuple[Traffic, list[Request]]:
        """The tick's traffic plus `routed` more requests, and the listed requests too long to accept."""
        drawn = self.counts[tick] + routed
        if tick not in self.listed:
            return Traffic(self, tick, drawn, [], self.mix), []
        listed = [r for r in self.listed[tick] if r.prompt_tokens + r.output_tokens <= longest_tokens]
        refused = [r for r in self.listed[tick] if r.prompt_tokens + r.output_tokens > longest_tokens]
        points = [(prompt, output, weight * drawn) for prompt, output, weight in self.mix.points if drawn]
        if listed:
            points += [(prompt, output, weight * len(listed)) for prompt, output, weight in sampled_mix(listed).points]
        return Traffic(self, tick, drawn, listed, Mix(points) if points else self.mix), refused
