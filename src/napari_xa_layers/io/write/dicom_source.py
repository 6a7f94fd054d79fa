"""What a derived image takes over from its source, mended where the source breaks the rules."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from pydicom import uid
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR
from pydicom.dataset import Dataset
from pydicom.valuerep import MAX_VALUE_LEN, TEXT_VR_DELIMS, format_number_as_ds

from napari_xa_layers.io.dicom.geometry import SHAPE_ATTRIBUTES, source_to_patient_mm, valid_shapes
from napari_xa_layers.io.dicom.header import Tags

#: Present in every image, even if empty.
_IDENTITY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_OPTIONAL = (
    "IssuerOfPatientID",
    "StudyDescription",
    "AcquisitionDate",
    "AcquisitionTime",
    "ContrastBolusAgent",
)
#: Copied only in their legal form.
_CODES = {
    "Laterality": "[RL]",
    "PatientOrientation": r"[APRLHF]{1,3}\\[APRLHF]{1,3}",
    "PatientIdentityRemoved": "NO",
}
_VALID_UID = re.compile(r"[12](\.(0|[1-9][0-9]*))+")
_LOSSY_METHODS = {
    uid.JPEGBaseline8Bit: "ISO_10918_1",
    uid.JPEGExtended12Bit: "ISO_10918_1",
    uid.JPEGLSNearLossless: "ISO_14495_1",
    uid.JPEG2000: "ISO_15444_1",
    uid.HTJ2K: "ISO_15444_15",
}
_RETIRED_LOSSY_FLAG = 0x00082110


def decimal(number: float) -> str:
    return format_number_as_ds(float(number))


def legal_uid(text: str) -> str:
    """An illegal UID always gives the same legal one, so that what shared it still does."""
    if len(text) <= 64 and _VALID_UID.fullmatch(text):
        return text
    return uid.generate_uid(entropy_srcs=[text]) if text else uid.generate_uid(None)


def copy_identity(source: Tags, image: Dataset) -> None:
    for keyword in (*_IDENTITY, *_OPTIONAL):
        value = _mended(source, keyword)
        if value or keyword in _IDENTITY:
            setattr(image, keyword, value)
    if source.text("PatientIdentityRemoved") == "YES":
        image.PatientIdentityRemoved = "YES"
        image.DeidentificationMethod = _mended(source, "DeidentificationMethod") or "as the source"
    image.StudyInstanceUID = legal_uid(source.text("StudyInstanceUID"))


def _mended(source: Tags, keyword: str) -> str:
    vr, text = dictionary_VR(keyword), source.text(keyword)
    if vr == "DA":
        with suppress(ValueError):
            digits = re.sub(r"\D", "", text)
            datetime.strptime(digits, "%Y%m%d")
            return digits if len(digits) == 8 and digits[0] in "12" else ""
        return ""
    if vr == "TM":
        time = re.match(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", text.replace(":", ""))
        return time[0] if time else ""
    if keyword == "PatientSex":
        return text[:1].upper() if text[:1].upper() in ("M", "F", "O") else ""
    encodings = convert_encodings(source.texts("SpecificCharacterSet") or None)
    text = decode_bytes(text.encode("latin-1", "replace"), encodings, TEXT_VR_DELIMS)
    return re.sub(r"[\\\x00-\x1f]", " ", text)[: MAX_VALUE_LEN.get(vr, 64)]


def copy_acquisition(source: Tags, image: Dataset) -> None:
    """The X-ray settings that an XA image must have."""
    image.RadiationSetting = "SC" if source.text("RadiationSetting") == "SC" else "GR"
    voltage_kv = source.number("KVP")
    image.KVP = decimal(voltage_kv) if voltage_kv else None
    image.Exposure = None
    for keyword, legal in _CODES.items():
        if re.fullmatch(legal, text := "\\".join(source.texts(keyword))):
            setattr(image, keyword, text.split("\\"))
    image.PositionerMotion = "STATIC" if source.text("PositionerMotion") == "STATIC" else None


def cite(sources: Sequence[Tags], image: Dataset) -> None:
    """List each source that has the UIDs to be found by (PS3.3 C.12.4)."""
    references = []
    for source in sources:
        purpose, reference = Dataset(), Dataset()
        purpose.CodeValue, purpose.CodingSchemeDesignator = "121322", "DCM"
        purpose.CodeMeaning = "Source image for image processing operation"
        reference.ReferencedSOPClassUID = legal_uid(source.text("SOPClassUID"))
        reference.ReferencedSOPInstanceUID = legal_uid(source.text("SOPInstanceUID"))
        reference.PurposeOfReferenceCodeSequence = [purpose]
        if source.text("SOPClassUID") and source.text("SOPInstanceUID"):
            references.append(reference)
    if references:
        image.SourceImageSequence = references


def copy_frame_references(source: Tags, image: Dataset, indices: range) -> None:
    """What is said of single frames, renumbered for those that are written."""
    waves = [
        int(n) - indices.start for n in source.numbers("RWavePointer") if int(n) - 1 in indices
    ]
    if waves:
        image.RWavePointer = waves
    if "SourceImageSequence" in image and len(indices) < (source.number("NumberOfFrames") or 1):
        image.SourceImageSequence[0].ReferencedFrameNumber = [index + 1 for index in indices]


def copy_lossiness(sources: Sequence[Tags], image: Dataset) -> None:
    names = ("LossyImageCompression", _RETIRED_LOSSY_FLAG)
    flags = [source.text(name) for source in sources for name in names]
    syntaxes = (uid.UID(source.text("TransferSyntaxUID")) for source in sources)
    method = next(filter(None, map(_LOSSY_METHODS.get, syntaxes)), None)
    image.LossyImageCompression = "01" if method or "01" in flags else "00"
    if method:
        image.LossyImageCompressionMethod = method


def copy_distances(source: Tags, image: Dataset) -> None:
    if to_patient := source_to_patient_mm(source):
        image.DistanceSourceToPatient = decimal(to_patient)
    for keyword in ("DistanceSourceToDetector", "EstimatedRadiographicMagnificationFactor"):
        if number := source.number(keyword):
            setattr(image, keyword, decimal(number))


def copy_shutters(source: Tags, image: Dataset, shape: tuple[int, int]) -> None:
    for device in ("Shutter", "Collimator"):
        names = list(valid_shapes(source, device, shape))
        for name in names:
            for keyword in (template.format(device) for template in SHAPE_ATTRIBUTES[name]):
                setattr(image, keyword, [round(number) for number in source.numbers(keyword)])
        if names:
            setattr(image, f"{device}Shape", names)
