"""Follows every request through every step: continuous batching, chunked prefill, and a cache that evicts."""

import math
from collections import deque
from heapq import heappop, heappush

from mypy_extensions import mypyc_attr

from market_env.serving.backend import Replica, Report
from market_env.serving.prefixes import PrefixCache
from scenarios.traffic import Mix, Request, Traffic


@mypyc_attr(serializable=True)
class Sequence:
    """One request's progress. Times are seconds from the episode's start."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.generated = 0.0  # when it last joined or left a batch
        self.prefilled = 0
        self.to_prefill = request.prompt_tokens
        self.joined_at = 0.0  # its worker's token count then
        self.ready_s = request.arrival_s
        self.first_token_s = -1.0
        self.ended_s = -1.0


@mypyc_attr(serializable=True)
class Worker:
    """One replica. Its decoding requests all gain tokens together, so a step costs the same at any batch size."""

    def __init__(self, clock_s: float) -> None:
        self.clock_s = clock_s
        self.tokens = 0.0  # that a request decoding since the start would have
        self.prefilling: list[Sequence] = []
        self.decoding: dict[int, Sequence] = {}  # by ticket, oldest first
        self.endings: list[tuple[float, int]] = []  # heap of (tokens, ticket)
        self.context_tokens = 0.0  # of the decoding requests
        self.reserved_tokens = 0  # for the prefilling ones
        self.cache = PrefixCache()

    def size(self) -> int:
        """Requests prefilling or decoding."""
        return len(self.decoding) + len(self.prefilling)

    def tokens_gained(self, replica: Replica) -> float:
        """By all its decoding requests in one step."""
        return float(len(self.decoding)) * replica.tokens_per_step


@mypyc_attr(serializable=True)
class RequestLevel:
    """Replicas share one queue. With `clients`, the load is closed-loop: that many requests are open at a time."""

    def __init__(self, clients: int = 0) -> None:
        self.clients = clients
        self.now_s = 0.0
        self.mix = Mix([(1.0, 1.0, 1.0)])
        self.arriving: deque[Request] = deque()
        self.queue: deque[Sequence] = deque()
        self.priority_queue: deque[Sequence] = deque()
        self.handed_over: deque[Sequence] = deque()  # prefilled, on their way to a decode replica
        self.workers: list[Worker] = []
        self.prefill_workers = 0
        self.tickets = 0
        self.open = 0
        self.last_ended_s = 0.0
        self.kv_tokens = 1.0
        self.finished: list[Sequence] = []  # since the last report
        self.ttfts_s: list[float] = []
        self.tally = Report()

    def submit(self, traffic: Traffic) -> None:
        """Take the tick's arrivals, one by one."""
        self.mix = traffic.mix
        self.arriving.extend(traffic.requests())

    def advance(self, replica: Replica, replicas: int, speed: float, seconds: float) -> None:
        """Step whichever replica is furthest behind, until all have served for so long."""
        end_s = self.now_s + seconds
        if self.kv_tokens != replica.kv_tokens:  # a reload
            for worker in self.workers:
                worker.cache = PrefixCache()
        self.kv_tokens = replica.kv_tokens
        self._resize(0 if replica.split and replicas < 2 else replicas)
        self.prefill_workers = replica.prefill_replicas(replicas, self.mix) if replica.split and self.workers else 0
        if not self.prefill_workers:
            while self.handed_over:
                self._requeue(self.handed_over.pop())
        while self.workers:
            first = 0
            for index in range(1, len(self.workers)):
                if self.workers[index].clock_s < self.workers[first].clock_s:
                    first = index
            if self.workers[first].clock_s >= end_s:
                break
            self._turn(first, replica, speed, end_s)
        self._arrive(end_s, replica)
        self.now_s = end_s

    def _resize(self, replicas: int) -> None:
        while len(self.workers) < replicas:
            self.workers.append(Worker(self.now_s))
        while len(self.workers) > replicas:
            worker = self.workers.pop()
            while worker.prefilling:
                self._requeue(worker.prefilling.pop())
            while worker.decoding:
                self._evict(worker)

    def _arrive(self, now_s: float, replica: Replica) -> None:
        while self.arriving and self.arriving[0].arrival_s <= now_s and not 0 < self.clients <= self.open:
            request = self.arriving.popleft()
            if self.clients:
                request.arrival_s = self.last_ended_s
            self.open += 1
            (self.priority_queue if request.priority and replica.priority_routing else self.queue).append(
                Sequence(request)
            )
        if self.queue:
            self._time_out(self.queue, now_s - replica.timeout_s)
        if self.priority_queue:
            self._time_out(self.priority_queue, now_s - replica.timeout_s)

    def _time_out(self, queue: deque[Sequence], before_s: float) -> None:
        while queue and queue[0].ready_s < before_s:
            self._drop(queue)

    def _drop(self, queue: deque[Sequence]) -> None:
        queue.popleft()
        self.open -= 1
        self.tally.dropped += 1

    def _turn(self, index: int, replica: Replica, speed: float, end_s: float) -> None:
        worker = self.workers[index]
        decode_only = 0 < self.prefill_workers <= index
        self._arrive(worker.clock_s, replica)
        if decode_only:
            self._take_over(worker, replica)
        elif (self.queue or self.priority_queue) and len(self.handed_over) <= replica.batch_cap:
            self._admit(worker, replica, self.priority_queue, 1.0)
            if not self.priority_queue:
                self._admit(worker, replica, self.queue, replica.ordinary_room)
        if worker.size():
            self._step(worker, replica, speed, index < self.prefill_workers)
            return
        # Idle: sleep until something can have changed.
        wake_s = end_s
        if self.arriving and not 0 < self.clients <= self.open:
            wake_s = min(wake_s, self.arriving[0].arrival_s)
        if self.open and (self.prefill_workers or self.clients):
            wake_s = min(wake_s, worker.clock_s + 0.002)
        worker.clock_s = max(wake_s, worker.clock_s + 1e-9)

    def _has_room(self, worker: Worker, replica: Replica, tokens: int, room: float) -> bool:
        size = worker.size()
        used = worker.context_tokens + worker.reserved_tokens
        return size == 0 or (size + 1 <= replica.batch_cap * room and used + tokens + size <= replica.kv_tokens * room)

    def _admit(self, worker: Worker, replica: Replica, queue: deque[Sequence], room: float) -> None:
        budget = replica.chunk_tokens - len(worker.decoding) * (replica.depth + 1)
        for sequence in worker.prefilling:
            budget -= sequence.to_prefill - sequence.prefilled
        while queue and budget > 0:
            sequence = queue[0]
            if sequence.request.prompt_tokens + sequence.request.output_tokens > replica.kv_tokens:
                self._drop(queue)  # the cache has shrunk since it arrived
            elif self._has_room(worker, replica, sequence.to_prefill, room):
                worker.prefilling.append(queue.popleft())
                worker.reserved_tokens += sequence.to_prefill
                sequence.prefilled = worker.cache.take(sequence.request, replica)
                self.tally.cached_tokens += sequence.prefilled
                budget -= sequence.to_prefill - sequence.prefilled
            else:
                return

    def _take_over(self, worker: Worker, replica: Replica) -> None:
        """One a step unless there is a backlog, which spreads them over the decode replicas."""
        takes = 1 + len(self.handed_over) // (len(self.workers) - self.prefill_workers)
        while takes and self.handed_over and self.handed_over[0].ready_s <= worker.clock_s:
            if not self._has_room(worker, replica, self.handed_over[0].to_prefill, 1.0):
                return
            self._start_decoding(worker, self.handed_over.popleft(), replica)
            takes -= 1

    def _step(self, worker: Worker, replica: Replica, speed: float, prefill_only: bool) -> None:
        used = worker.context_tokens + worker.reserved_tokens
        while len(worker.decoding) > 1 and used + worker.tokens_gained(replica) > replica.kv_tokens:
            self._evict(worker)
            self.tally.evictions += 1
            used = worker.context_tokens + worker.reserved_tokens
        batch = len(worker.decoding)
        budget = max(replica.chunk_tokens - batch * (replica.depth + 1), 1)
        prefill_tokens, pairs = 0, 0.0
        for sequence in worker.prefilling:
            chunk = min(sequence.to_prefill - sequence.prefilled, budget - prefill_tokens)
            pairs += chunk * (sequence.prefilled + chunk / 2.0)
            sequence.prefilled += chunk
            prefill_tokens += chunk
        worker.clock_s += (
            replica.cost.step_s(batch, worker.context_tokens, replica.depth, prefill_tokens, pairs) / speed
        )
        worker.tokens += replica.tokens_per_step
        worker.context_tokens += batch * replica.tokens_per_step
        while worker.endings and worker.endings[0][0] <= worker.tokens + 1e-6:
            ticket = heappop(worker.endings)[1]
            if ticket in worker.decoding:
                self._finish(self._leave(worker, ticket), worker.clock_s, replica)
        while worker.prefilling and worker.prefilling[0].prefilled == worker.prefilling[0].to_prefill:
            sequence = worker.prefilling.pop(0)
            worker.reserved_tokens -= sequence.to_prefill
            if prefill_only:
                sequence.ready_s = worker.clock_s + replica.cost.transfer_s(sequence.to_prefill)
                self.handed_over.append(sequence)
            else:
                self._start_decoding(worker, sequence, replica)

    def _start_decoding(self, worker: Worker, sequence: Sequence, replica: Replica) -> None:
        request = sequence.request
        if sequence.first_token_s < 0.0:
            sequence.first_token_s = worker.clock_s + replica.cost.request_s
            self.ttfts_s.append(sequence.first_token_s - request.arrival_s)
        sequence.generated += 1.0
        if sequence.generated >= request.output_tokens:
            self._finish(sequence, worker.clock_s, replica)
            return
        self.tickets += 1
        sequence.joined_at = worker.tokens
        worker.decoding[self.tickets] = sequence
        worker.context_tokens += request.prompt_tokens + sequence.generated
        heappush(worker.endings, (worker.tokens + request.output_tokens - sequence.generated, self.tickets))

    def _leave(self, worker: Worker, ticket: int) -> Sequence:
        sequence = worker.decoding.pop(ticket)
        sequence.generated += worker.tokens - sequence.joined_at
        worker.context_tokens = max(worker.context_tokens - sequence.request.prompt_tokens - sequence.generated, 0.0)
        return sequence

    def _evict(self, worker: Worker) -> None:
        self._requeue(self._leave(worker, next(reversed(worker.decoding))))

    def _requeue(self, sequence: Sequence) -> None:
        """Its cache is lost, so its prompt and its output so far are prefilled again."""
        sequence.prefilled = 0
        sequence.to_prefill = sequence.request.prompt_tokens + int(sequence.generated)
        sequence.ready_s = max(sequence.ready_s, self.now_s)
        self.queue.appendleft(sequence)

    def _finish(self, sequence: Sequence, now_s: float, replica: Replica) -> None:
        request, tally = sequence.request, self.tally
        sequence.ended_s = now_s + replica.cost.request_s
        self.last_ended_s = now_s
        self.open -= 1
        self.finished.append(sequence)
        tally.output_tokens += request.output_tokens
        if sequence.first_token_s - request.arrival_s <= replica.slo_ttft_s and tpot_s(sequence) <= replica.slo_tpot_s:
            tokens = request.prompt_tokens + request.output_tokens
            tally.compliant += 1.0
            tally.compliant_tokens += tokens
            tally.compliant_priority_tokens += tokens if request.priority else 0

    def report(self) -> Report:
        """What became of the requests since the last report."""
        report = self.tally
        report.served = len(self.finished)
        report.queued = len(self.queue) + len(self.priority_queue) + len(self.arriving)
        report.active = self.open + len(self.arriving) - report.queued
        for worker in self.workers:
            report.kv_occupancy += min((worker.context_tokens + worker.reserved_tokens) / self.kv_tokens, 1.0) / len(
                self.workers
            )
        # With no first token to show, the longest wait so far stands in.
        ttfts_s = sorted(self.ttfts_s) or ([self.now_s - self.queue[0].request.arrival_s] if self.queue else [])
        report.ttft_p50_s = _quantile(ttfts_s, 0.5)
        report.ttft_p95_s = _quantile(ttfts_s, 0.95)
        report.ttft_p99_s = _quantile(ttfts_s, 0.99)
        report.itl_p50_s = _quantile(sorted([tpot_s(sequence) for sequence in self.finished]), 0.5)
        self.tally = Report()
        self.finished = []
        self.ttfts_s = []
        return report


def tpot_s(sequence: Sequence) -> float:
    """A finished request's mean time for each token after its first."""
    return (sequence.ended_s - sequence.first_token_s) / max(sequence.request.output_tokens - 1, 1)


def _quantile(ordered: list[float], share: float) -> float:
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else 0.0
