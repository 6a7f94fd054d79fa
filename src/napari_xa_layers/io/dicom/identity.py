"""Whose a DICOM file is, as keys that can be compared. They are never written out."""

import hashlib
import re

from napari_xa_layers.io.dicom.header import Tags

#: These never count as a name. Any other may be a placeholder too, so a name alone joins nothing.
_PLACEHOLDERS = {"", "0", "ANON", "ANONYMOUS", "ANONYMIZED", "ANONYMISED", "UNKNOWN", "NONE"}
#: Anonymisers fill a date in with this one, or with an earlier one.
_LATEST_DUMMY_DATE = "19010101"


def patient_key(tags: Tags) -> str | None:
    """Equal only for one person: all details agree, and so does a birth date or else the study."""
    details = identifier, _, name, born = patient_details(tags)
    is_born = re.fullmatch("[0-9]{8}", born) and born > _LATEST_DUMMY_DATE
    if is_born and {identifier.upper(), name} - _PLACEHOLDERS:
        return _key(f"person {details}")
    study = study_key(tags)
    return study and _key(f"{study} {details}")


def patient_hints(tags: Tags) -> tuple[str, ...]:
    """Keys for the ID, and for the name with the birth date. Stored folds rest on the first."""
    identifier, name = tags.text("PatientID"), tags.text("PatientName").strip("^").upper()
    hints = [] if identifier.upper() in _PLACEHOLDERS else [f"id {identifier}"]
    if name not in _PLACEHOLDERS:
        hints.append(f"name {name} {tags.text('PatientBirthDate')}")
    return tuple(map(_key, hints))


def study_key(tags: Tags) -> str | None:
    return _key(f"study {study}") if (study := tags.text("StudyInstanceUID")) else None


def patient_details(tags: Tags) -> tuple[str, str, str, str]:
    """The ID, its issuer, the name and the birth date."""
    qualifiers = tags.items("IssuerOfPatientIDQualifiersSequence")
    issuers = [tags.text("IssuerOfPatientID"), *(q.text("UniversalEntityID") for q in qualifiers)]
    name, born = tags.text("PatientName").strip("^ ").upper(), tags.text("PatientBirthDate")
    return tags.text("PatientID"), " ".join(issuers), name, re.sub("[.-]", "", born)


def series_key(tags: Tags) -> tuple[str, ...]:
    """Equal for the files of one series. Without its UID, all else that tells series apart does."""
    marks = ("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber")
    uid = tags.text("SeriesInstanceUID")
    series = [uid] if uid else map(tags.text, (*marks, "SeriesNumber", "SeriesTime"))
    return (*patient_details(tags), *series)


def _key(identity: str) -> str:
    return hashlib.sha256(identity.encode()).hexdigest()[:16]
