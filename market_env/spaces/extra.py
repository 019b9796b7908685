"""Fields of a user's own, added to the end of every role's observation."""

from collections.abc import Callable, Mapping
from functools import partial

from market_env.spaces.assembling import Part, from_parts
from market_env.spaces.declaring import Features, RoleSpaces, Spaces
from market_env.spaces.dials import parts_of
from market_env.views.market import View

Fields = Mapping[str, Callable[[View], float]]


class ExtraFields(Part):
    """One field for each function of a view."""

    def __init__(self, fields: Fields) -> None:
        super().__init__()
        self.fields = dict(fields)

    def __reduce__(self) -> tuple[type["ExtraFields"], tuple[Fields]]:
        return ExtraFields, (self.fields,)

    def observe(self, features: Features, view: View) -> None:
        """While the fields are only being named, the functions are not called: that view is of another scenario."""
        features.enter("extra")
        for name, function in self.fields.items():
            features.put(name, "A field of your own", 0.0 if features.describing else float(function(view)))


def _encode_both(role_spaces: RoleSpaces, extra: ExtraFields, features: Features, view: View) -> None:
    role_spaces.encoder(features, view)
    extra.observe(features, view)


def with_extra_fields(spaces: Spaces, fields: Fields) -> Spaces:
    """New spaces, with the same actions."""
    extra = ExtraFields(fields)
    by_role: dict[str, RoleSpaces] = {}
    for role, own in spaces.by_role.items():
        if parts_of(own):
            by_role[role] = from_parts([*parts_of(own), extra])
        else:
            by_role[role] = RoleSpaces(partial(_encode_both, own, extra), own.decoder, own.heads)
    return Spaces(f"{spaces.name} with {', '.join(fields)}", 1, by_role)
