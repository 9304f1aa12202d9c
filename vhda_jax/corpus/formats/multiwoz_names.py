"""MultiWOZ 2.0 and 2.1 name a slot one way in acts and another in the state; 2.2 a third."""

import re
from collections.abc import Sequence

from vhda_jax.corpus.dialog import REQUEST, Dialog
from vhda_jax.corpus.formats.base import Losses
from vhda_jax.corpus.formats.exporting import goal_slots
from vhda_jax.corpus.formats.states import NO_DOMAIN, Scalar, clean_value

BOOKING = "booking"  # The domain of the system's acts about a reservation.
OFFER_BOOK = "offerbook"  # What `Booking-Inform` means.
UNSET = ("", "none", "not mentioned", "not men")

_ROUTE = "leaveAt destination day arriveBy departure"
_SLOTS = {
    "taxi": ("", "leaveAt destination departure arriveBy"),
    "police": ("", ""),
    "restaurant": ("time day people", "food pricerange name area"),
    "hospital": ("", "department"),
    "hotel": ("stay day people", "name area parking pricerange stars internet type"),
    "attraction": ("", "type name area"),
    "train": ("people", _ROUTE),
    "bus": ("people", _ROUTE),
}
EMPTY_STATE = {
    domain: {"book": dict.fromkeys(book.split(), ""), "semi": dict.fromkeys(semi.split(), "")}
    for domain, (book, semi) in _SLOTS.items()
}
DOMAINS = tuple(_SLOTS)

# 2.2's name for each slot that acts abbreviate. Other domains' slots are taken as they are.
_COMMON = {
    "Addr": "address",
    "Arrive": "arriveby",
    "Day": "bookday",
    "Depart": "departure",
    "Dest": "destination",
    "Fee": "entrancefee",
    "Id": "trainid",
    "Leave": "leaveat",
    "Open": "openhours",
    "People": "bookpeople",
    "Post": "postcode",
    "Price": "pricerange",
    "Stay": "bookstay",
    "Time": "booktime",
}
_JOURNEY = _COMMON | {"Day": "day", "Ticket": "price", "Time": "duration"}
_EXPANDED = dict.fromkeys((*DOMAINS, BOOKING), _COMMON) | {
    "train": _JOURNEY,
    "bus": _JOURNEY,
    "taxi": _COMMON | {"Car": "type"},
}
_IN_TASK = {
    "arriveby": "arriveBy",
    "entrancefee": "entrance fee",
    "leaveat": "leaveAt",
    "trainid": "trainID",
}


def compact(domain: str, slot: str) -> str:
    """2.2's spelling of a name such as `leaveAt`, `price range` or `book day`."""
    return (slot.replace(" ", "") if domain.lower() in _EXPANDED else slot.strip()).lower()


def expand(domain: str, short: str) -> str:
    known = _EXPANDED.get(domain, {})
    if short in known.values():  # 2.2's acts spell names out, and a train's `price` is no range.
        return short
    return known.get(short.strip().capitalize()) or compact(domain, short)


def abbreviate(domain: str, slot: str) -> str:
    name, known = compact(domain, slot), _EXPANDED.get(domain, {})
    return next((short for short, full in known.items() if full == name), name.capitalize())


def state_slot(domain: str, part: str, name: str) -> str:
    """2.2's name for the entry `name` in the `semi` or `book` part of a domain's state."""
    return compact(domain, f"book{name}" if part == "book" else name)


def in_task(domain: str, slot: str) -> str:
    """The name of a slot that a dialog's `goal` tells the user to ask for."""
    name = compact(domain, slot)
    return "car type" if (domain, name) == ("taxi", "type") else _IN_TASK.get(name, name)


def alternatives(value: Scalar) -> list[str]:
    """The values in `hotel|guesthouse` or `cheap>moderate`; none if the slot is unset."""
    values = map(clean_value, re.split(r"\||(?<=\w)[<>](?=\w)", str(value)))
    return [value for value in values if value not in UNSET]


def is_booking(act: str, domain: str, slot: str, speaker: str) -> bool:
    """Whether MultiWOZ files an act under `Booking` rather than under its domain."""
    if speaker != "system" or domain not in ("restaurant", "hotel", "train", BOOKING):
        return False
    asks = act == REQUEST and slot.startswith("book")
    return act in ("book", "nobook") or (domain != "train" and (asks or act == OFFER_BOOK))


def home(dialogs: Sequence[Dialog], losses: Losses) -> str:
    """The domain for slots that name none: MultiWOZ's own, if just one has them all."""
    slots = {slot.replace(" ", "").lower() for slot in goal_slots(dialogs)}
    fitting = [
        domain
        for domain, parts in EMPTY_STATE.items()
        if slots <= {state_slot(domain, part, name) for part in parts for name in parts[part]}
    ]
    if len(fitting) != 1:
        return NO_DOMAIN
    losses[f'a slot without a domain, so "{fitting[0]}" was given to it'] += len(slots)
    return fitting[0]
