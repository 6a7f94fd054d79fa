"""The SYNTAX segments in words, and which vessel each may lie on."""

from napari_xa_layers.vessels.tracing.syntax import NAMES, Name, steps_between

#: As they stand within a sentence, in the order of a report.
SEGMENT_WORDS = {
    "5": "left main",
    "6": "proximal LAD",
    "7": "mid LAD",
    "8": "distal LAD",
    "9": "first diagonal",
    "9a": "additional first diagonal",
    "10": "second diagonal",
    "10a": "additional second diagonal",
    "11": "proximal circumflex",
    "12": "intermediate branch",
    "12a": "first obtuse marginal",
    "12b": "second obtuse marginal",
    "13": "distal circumflex",
    "14": "left posterolateral",
    "14a": "left posterolateral a",
    "14b": "left posterolateral b",
    "15": "left posterior descending",
    "1": "proximal RCA",
    "2": "mid RCA",
    "3": "distal RCA",
    "4": "right posterior descending",
    "16": "right posterolateral",
    "16a": "right posterolateral a",
    "16b": "right posterolateral b",
    "16c": "right posterolateral c",
}
ARTERY_WORDS = {"LM": "left main", "LAD": "LAD", "LCx": "circumflex", "RCA": "RCA"}
ARTERY_OF = {name.segment: name.artery for name in NAMES if name.segment}


def artery_named(vessel: str) -> str:
    """Return "LAD" for "lad", and so on; "" for a name of the user's own."""
    names = {
        name.casefold(): artery
        for artery, words in ARTERY_WORDS.items()
        for name in (artery, words)
    }
    return names.get(vessel.casefold(), "")


def may_lie_on(segment: str, vessel: str) -> bool:
    """False only if the names contradict each other. One trace may run on from the left main."""
    pair = {ARTERY_OF.get(segment, ""), artery_named(vessel)}
    return len(pair - {""}) < 2 or ("LM" in pair and "RCA" not in pair)


def are_neighbours(one: str, other: str) -> bool:
    """Whether two segments are the same, or one leaves the other."""
    first, second = Name(ARTERY_OF[one], one), Name(ARTERY_OF[other], other)
    return min(steps_between(first, second), steps_between(second, first)) <= 1


def place_words(vessel: str, segment: str) -> str:
    """For example "First diagonal". A name of the user's own follows in brackets."""
    if segment not in SEGMENT_WORDS:
        words = capitalised(ARTERY_WORDS.get(artery_named(vessel), "")) or vessel
        return ", ".join(filter(None, [words, segment and f"segment {segment}"]))
    is_own = vessel and not artery_named(vessel)
    return capitalised(SEGMENT_WORDS[segment]) + (f" ({vessel})" if is_own else "")


def capitalised(words: str) -> str:
    """Unlike `str.capitalize`, this keeps "LAD" as it is."""
    return words[:1].upper() + words[1:]
