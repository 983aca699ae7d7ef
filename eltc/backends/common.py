"""What the tables of all target files share."""

from collections.abc import Collection

from eltc.base.errors import TargetError

MAX_BINDINGS = 32  # IREE's limit for one dispatch


def check_features(given: Collection[str], known: Collection[str], where: str) -> None:
    for feature in given:
        if feature not in known:
            raise TargetError(f"{where} has {feature!r}; accepted: {', '.join(known)}")
