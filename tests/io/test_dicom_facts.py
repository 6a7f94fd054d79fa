import numpy as np
import pydicom
import pytest
from built_files import item, ramp, write_dicom
from pydicom import uid

from napari_xa_layers import find_runs, read_run
from napari_xa_layers.io.dicom.ecg import find_r_waves

IMAGER = {"ImagerPixelSpacing": [0.3, 0.3]}
FACTOR = {"EstimatedRadiographicMagnificationFactor": 1.5}
DISTANCES = {"DistanceSourceToDetector": 1000, "DistanceSourceToPatient": 750}


@pytest.fixture
def run_with(tmp_path):
    def build(frames=None, **attributes):
        frames = ramp() if frames is None else frames
        return read_run(write_dicom(tmp_path / "run", frames, **attributes))

    return build


@pytest.mark.parametrize(
    ("attributes", "spacing_mm", "plane"),
    [
        (IMAGER, 0.3, "detector"),
        (IMAGER | DISTANCES, 0.225, "patient"),
        (IMAGER | DISTANCES | FACTOR, 0.2, "patient"),
        (IMAGER | FACTOR | {"PixelSpacing": [0.3, 0.3]}, 0.2, "patient"),
        (IMAGER | FACTOR | {"PixelSpacing": [0.18, 0.18]}, 0.18, "patient"),
        (
            IMAGER | {"PixelSpacing": [0.3, 0.3], "PixelSpacingCalibrationType": "FIDUCIAL"},
            0.3,
            "detector",
        ),
        (IMAGER | {"PixelSpacing": [0.33, 0.33]}, 0.3, "detector"),
        (IMAGER | {"EstimatedRadiographicMagnificationFactor": 1}, 0.3, "detector"),
        (IMAGER | DISTANCES | {"EstimatedRadiographicMagnificationFactor": 1}, 0.225, "patient"),
        ({"PixelSpacing": [0.25, 0.25]}, 0.25, "unstated"),
        (IMAGER | {"PixelSpacing": [0, 0]}, 0.3, "detector"),
        (IMAGER | {"EstimatedRadiographicMagnificationFactor": 0.7}, 0.3, "detector"),
        (IMAGER | DISTANCES | {"DistanceSourceToPatient": 0}, 0.3, "detector"),
        (IMAGER | DISTANCES | {"DistanceSourceToPatient": 1200}, 0.3, "detector"),
    ],
)
def test_the_first_usable_spacing_wins(run_with, attributes, spacing_mm, plane):
    calibration = run_with(**attributes).calibration
    assert calibration.spacing_mm == pytest.approx((spacing_mm, spacing_mm))
    assert calibration.plane == plane


def test_the_detector_elements_are_no_spacing(run_with):
    assert run_with(DetectorElementSpacing=[0.15, 0.15]).spacing_mm is None


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(("text", "expected"), [(b"0,2\\0,4", (0.2, 0.4)), (b"0.2\\abc", None)])
def test_malformed_numbers_are_read_quietly(tmp_path, recwarn, syntax, text, expected):
    path = write_dicom(tmp_path / "run", ramp(), syntax, ImagerPixelSpacing=[0.2, 0.4])
    path.write_bytes(path.read_bytes().replace(b"0.2\\0.4", text))
    assert read_run(path).spacing_mm == expected
    assert not recwarn


@pytest.mark.parametrize(
    ("attributes", "times_ms"),
    [
        ({"FrameTimeVector": [0, 10, 20, 30]}, [0, 10, 30, 60]),
        ({"FrameTimeVector": [10, 20, 30]}, [0, 10, 30, 60]),
        ({"FrameTimeVector": [0, 10, 20, 30], "FrameIncrementPointer": 0x181063}, [0, 40, 80, 120]),
        ({"FrameTimeVector": [0, 0, 0, 0], "FrameIncrementPointer": 0x181065}, [0, 40, 80, 120]),
        ({"FrameTime": 0, "CineRate": 20}, [0, 50, 100, 150]),
        ({"FrameTime": None, "RecommendedDisplayFrameRate": 20}, None),
    ],
)
def test_frame_times(run_with, attributes, times_ms):
    found = run_with(**attributes).times_ms
    assert (found if found is None else found.tolist()) == times_ms


def test_enhanced_xa_is_read_from_shared_and_per_frame_groups(run_with):
    stamps = ["20200101235959.9", "20200101235959.95", "20200102000000.01", "20200102000000.06"]
    circle = item(
        ShutterShape="CIRCULAR", CenterOfCircularShutter=[8, 12], RadiusOfCircularShutter=1
    )
    properties = item(PixelIntensityRelationship="LOG", **IMAGER)
    run = run_with(
        FrameTime=None,
        SharedFunctionalGroupsSequence=[
            item(
                FramePixelDataPropertiesSequence=[properties], FrameDisplayShutterSequence=[circle]
            )
        ],
        PerFrameFunctionalGroupsSequence=[
            item(
                FrameContentSequence=[item(FrameReferenceDateTime=stamp)],
                PositionerPositionSequence=[
                    item(PositionerPrimaryAngle=-30, PositionerSecondaryAngle=20)
                ],
                ProjectionPixelCalibrationSequence=[
                    item(ObjectPixelSpacingInCenterOfBeam=[0.25 - index / 100] * 2)
                ],
            )
            for index, stamp in enumerate(stamps)
        ],
    )
    assert run.times_ms.tolist() == [0, 50, 110, 160]
    assert (run.spacing_mm, run.angles_deg, run.intensity) == ((0.25, 0.25), (-30, 20), "log")
    assert run.field_of_view.sum() == 5
    assert "spacing changes" in run.notes[0]


def test_shutter_and_collimator_are_intersected(run_with):
    run = run_with(
        ShutterShape=["POLYGONAL", "CIRCULAR"],  # the circle lacks its centre
        VerticesOfThePolygonalShutter=[3, -5, 3, 40, 12, 40, 12, -5],
        CollimatorShape="RECTANGULAR",
        CollimatorLeftVerticalEdge=4,
        CollimatorRightVerticalEdge=25,
        CollimatorUpperHorizontalEdge=0,
        CollimatorLowerHorizontalEdge=17,
    )
    expected = np.zeros((16, 24), bool)
    expected[2:12, 4:] = True
    assert np.array_equal(run.field_of_view, expected)


def test_biplane_files_are_two_runs(tmp_path):
    for side in "AB":
        write_dicom(tmp_path / side, ramp(), ImageType=["ORIGINAL", "PRIMARY", f"BIPLANE {side}"])
    notes = [read_run(path).notes[0] for path in find_runs(tmp_path)]
    assert ["plane A" in notes[0], "plane B" in notes[1]] == [True, True]


def test_the_patient_key_groups_without_naming(run_with):
    same = run_with().patient_key
    assert run_with(SeriesInstanceUID="1.9").patient_key == same
    assert run_with(PatientID="P-2").patient_key != same
    assert "P-1" not in same


def heartbeats(times_ms, r_waves_ms):
    since = times_ms[:, None] - np.array(r_waves_ms)
    waves = 900 * np.exp(-((since / 14) ** 2)) + 300 * np.exp(-(((since - 260) / 70) ** 2))
    return waves.sum(axis=1) + np.random.default_rng(0).normal(0, 12, len(times_ms))


@pytest.mark.parametrize("sign", [1, -1])
def test_r_waves_are_found_in_a_waveform_beside_a_pressure(run_with, sign):
    times_ms = np.arange(-200, 2600, 2.0)
    lead = sign * heartbeats(times_ms, [400, 1200, 1880])
    waveform = item(
        NumberOfWaveformChannels=2,
        NumberOfWaveformSamples=len(lead),
        SamplingFrequency=500,
        MultiplexGroupTimeOffset=-200,
        ChannelDefinitionSequence=[item(ChannelLabel="AO"), item(ChannelLabel="Lead II")],
        WaveformBitsAllocated=16,
        WaveformSampleInterpretation="SS",
        WaveformData=np.stack([times_ms, lead], axis=1).astype("<i2").tobytes(),
    )
    ecg = run_with(ramp(60) % 4096, WaveformSequence=[waveform]).ecg
    assert ecg.r_wave_frames == (10, 30, 47)
    assert ecg.positions[[0, -1]].tolist() == [0, 60]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_a_curve_is_spread_over_the_run_and_pointers_count_from_one(tmp_path, syntax):
    path = write_dicom(tmp_path / "run", ramp(), syntax, RWavePointer=[2, 4, 99])
    dataset = pydicom.dcmread(path)
    dataset.add_new(0x50020010, "US", 160)
    dataset.add_new(0x50020020, "CS", "ECG")
    dataset.add_new(0x50023000, "OW", np.arange(160, dtype="<u2").tobytes())
    dataset.save_as(path)
    ecg = read_run(path).ecg
    assert ecg.r_wave_frames == (1, 3)
    assert ecg.positions == pytest.approx(ecg.samples / 40)


def test_noise_and_a_flat_line_have_no_r_waves():
    assert not len(find_r_waves(np.random.default_rng(0).normal(size=2000), 500))
    assert not len(find_r_waves(np.full(2000, 7.0), 500))


def test_detected_r_waves_agree_with_a_real_cines_pointers(real_data):
    ecg = read_run(real_data / "dicom/real/cine_coronary_96_frames_jpeg_baseline.dcm").ecg
    detected = ecg.positions[find_r_waves(ecg.samples, 40 / 0.033)]
    assert detected == pytest.approx(ecg.r_wave_frames, abs=3)
