"""Accounts and users as Slurm keeps them: their decayed use, and the Fair Tree ranking."""

import math

from mypy_extensions import mypyc_attr

from scenarios.schema.site import Association, Site


@mypyc_attr(serializable=True)
class Member:
    """An account, or one user's association with one."""

    def __init__(self, parent: "Member | None", spec: Association | None, position: int) -> None:
        self.position = position  # among the users, or -1 for an account
        self.is_user = position >= 0
        self.children: list[Member] = []
        self.shares = 1.0 if spec is None else float(spec.shares)
        self.uses_parents_share = spec is not None and spec.uses_parents_share
        if parent is not None:
            parent.children.append(self)
        self.running_milli = 0  # a user's billing, in thousandths
        self.usage = 0.0  # thousandth-seconds, decayed up to `usage_s`
        self.usage_s = 0.0
        self.level = 0.0  # its share among its siblings, over its share of their use
        self.factor = 0.0  # a user's fair-share factor, from 0 to 1


@mypyc_attr(serializable=True)
class FairTree:
    """Slurm's Fair Tree algorithm, which owns the members."""

    def __init__(self, site: Site) -> None:
        self.decay_per_s = math.log(2.0) / site.half_life_s if site.half_life_s else 0.0
        self.specs = {(row.account, row.user, row.partition): row for row in site.associations}
        self.root = Member(None, None, -1)
        self.accounts = {"root": self.root}
        self.users: dict[tuple[str, str, str], Member] = {}
        self.by_position: list[Member] = []
        # Of the ranking in progress.
        self.rank = 0
        self.left = 0
        self.tied = False
        for association in site.associations:
            if association.user:
                self.user(association.account, association.user, association.partition)
            else:
                self._account(association.account)

    def _account(self, name: str) -> Member:
        """One that uses its parent's share hands its children to that parent."""
        if name not in self.accounts:
            spec = self.specs.get((name, "", ""))
            parent = self._account("root" if spec is None else spec.parent)
            self.accounts[name] = parent if spec is not None and spec.uses_parents_share else Member(parent, spec, -1)
        return self.accounts[name]

    def user(self, account: str, name: str, partition: str = "") -> Member:
        """One that is new has used nothing, so it has the top factor until the next ranking."""
        key = account, name, partition if (account, name, partition) in self.specs else ""
        member = self.users.get(key)
        if member is None:
            member = Member(self._account(account), self.specs.get(key) if name else None, len(self.users))
            member.factor = 1.0
            self.users[key] = member
            self.by_position.append(member)
        return member

    def change(self, user: Member, milli: int, now_s: float) -> None:
        """From now on it is billed for so many more, or fewer."""
        self._accrue(user, now_s)
        user.running_milli += milli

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
        member.usage = 0.0
        shares = 0.0
        for child in member.children:
            member.usage += self._total(child, now_s)
            if not child.uses_parents_share:
                shares += child.shares
        for child in member.children:
            share = child.shares / shares if shares else 0.0
            # Rounded, so that siblings with the same history tie whatever the order of the sums.
            if child.uses_parents_share:
                child.level = math.inf
            elif child.usage:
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
