"""Accounts and users as Slurm keeps them: their limits, their decayed use, and the Fair Tree ranking."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from scenarios.schema.site import Association, Site
from scenarios.units import MILLI

NO_LIMIT: Final = 10**15


def limit_milli(gpus: float | None) -> int:
    """None is no limit."""
    return NO_LIMIT if gpus is None else int(gpus * MILLI)


@mypyc_attr(serializable=True)
class Member:
    """An account, or one user's association with one."""

    def __init__(self, parent: "Member | None", spec: Association | None, is_user: bool) -> None:
        self.parent = parent
        self.is_user = is_user
        self.children: list[Member] = []
        self.shares = 1.0 if spec is None else float(spec.shares)
        self.max_milli = limit_milli(None if spec is None else spec.max_gpus)
        self.max_job_milli = limit_milli(None if spec is None else spec.max_job_gpus)
        if parent is not None:
            parent.children.append(self)
            if self.max_job_milli == NO_LIMIT:  # the nearest that is set holds
                self.max_job_milli = parent.max_job_milli
        self.running_milli = 0  # its own and of all beneath it
        self.usage = 0.0  # thousandth-seconds, decayed up to `usage_s`
        self.usage_s = 0.0
        self.level = 0.0  # its share among its siblings, over its share of their use
        self.factor = 0.0  # a user's fair-share factor, from 0 to 1


@mypyc_attr(serializable=True)
class FairTree:
    """Owns the members."""

    def __init__(self, site: Site) -> None:
        self.decay_per_s = math.log(2.0) / site.half_life_s if site.half_life_s else 0.0
        self.specs = {(association.account, association.user): association for association in site.associations}
        self.root = Member(None, self.specs.get(("root", "")), False)
        self.accounts = {"root": self.root}
        self.users: dict[tuple[str, str], Member] = {}
        self.rank, self.left, self.tied = 0, 0, False  # of the ranking in progress
        for association in site.associations:
            if association.user:
                self.user(association.account, association.user)
            else:
                self._account(association.account)

    def _account(self, name: str) -> Member:
        if name not in self.accounts:
            spec = self.specs.get((name, ""))
            self.accounts[name] = Member(self._account("root" if spec is None else spec.parent), spec, False)
        return self.accounts[name]

    def user(self, account: str, name: str) -> Member:
        """One that is new has used nothing, so it has the top factor until the next ranking."""
        member = self.users.get((account, name))
        if member is None:
            spec = self.specs.get((account, name)) if name else None
            member = self.users[account, name] = Member(self._account(account), spec, True)
            member.factor = 1.0
        return member

    def allows(self, user: Member, milli: int) -> bool:
        """Whether it and every account above it have room for so many more."""
        member: Member | None = user
        while member is not None:
            if member.running_milli + milli > member.max_milli:
                return False
            member = member.parent
        return milli <= user.max_job_milli

    def change(self, user: Member, milli: int, now_s: float) -> None:
        """From now on it runs so many more, or fewer."""
        self._accrue(user, now_s)
        member: Member | None = user
        while member is not None:
            member.running_milli += milli
            member = member.parent

    def _accrue(self, user: Member, now_s: float) -> None:
        seconds = now_s - user.usage_s
        rate = self.decay_per_s
        kept = math.exp(-rate * seconds)
        user.usage = user.usage * kept + user.running_milli * ((1.0 - kept) / rate if rate else seconds)
        user.usage_s = now_s

    def update(self, now_s: float) -> None:
        """Rank the users by their use up to a time at or after every change so far."""
        self._total(self.root, now_s)
        self.left = len(self.users)
        self.tied = False
        self._visit(self.root.children)

    def _total(self, member: Member, now_s: float) -> float:
        if member.is_user:
            self._accrue(member, now_s)
            return member.usage
        member.usage, shares = 0.0, 0.0
        for child in member.children:
            member.usage += self._total(child, now_s)
            shares += child.shares
        for child in member.children:
            share = child.shares / shares if shares else 0.0
            # Rounded, so that siblings with the same history tie whatever the order of the sums.
            if child.usage:
                child.level = round(share * member.usage / child.usage, 9)
            else:
                child.level = math.inf if share else 0.0
        return member.usage

    def _visit(self, siblings: list[Member]) -> None:
        """Depth first, the highest level first. Equal users share a rank, and equal accounts pool their children."""
        for level in sorted({member.level for member in siblings}, reverse=True):
            left_before = self.left
            children = list[Member]()
            for member in siblings:
                if member.level == level and member.is_user:
                    self.rank = self.rank if self.tied else self.left
                    member.factor = self.rank / len(self.users)
                    self.tied = True
                    self.left -= 1
                elif member.level == level:
                    children += member.children
            self._visit(children)
            self.tied = self.tied and self.left == left_before
