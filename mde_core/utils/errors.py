"""Errors whose message tells the user what is wrong and what to do."""


class MdeError(Exception):
    """Base of every error that the product raises on purpose."""

    exit_status = 1


class CalibrationError(MdeError):
    """The calibration is missing, malformed, or does not fit the frame."""


class InputError(MdeError):
    """A frame, file or setting cannot be used."""


class ModelError(MdeError):
    """A model cannot be loaded, run or trained."""


class ThresholdError(MdeError):
    """A score is worse than the user requires."""

    exit_status = 3  # argparse has 2.


class MeasurementError(MdeError):
    """A length cannot be measured in a depth image."""
