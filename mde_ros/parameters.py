"""The node's parameters: described, validated, and refused when they could not take effect."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from mde_core.geometry.camera import Calibration, Camera, FieldOfView
from mde_core.geometry.pose_buffer import HandEye, PoseBuffer
from mde_core.geometry.transform_tree import TransformTree, frame_id
from mde_core.io.messages.topics import CT_FRAME
from mde_core.io.trajectories.hand_eye_file import read_hand_eye
from mde_core.pipeline.estimator import check_scale_factor
from mde_core.pipeline.outputs.topics import Style
from mde_core.runtime.model_files import BACKENDS
from mde_core.utils.errors import InputError, MdeError
from mde_core.view.content.framing import SCREENING_THRESHOLD, Framing
from mde_core.view.grid import DEFAULT_MAX_SIDE
from mde_ros.overrides import read_overrides
from mde_ros.tf_message import NO_TF, tf_message_type

MAX_SIDES = range(32, 4097)
SIM_TIME = "use_sim_time"


def _setting(default: Any, description: str, choices: Any = None, live: bool = False) -> Any:
    metadata = {"description": description, "choices": choices, "live": live}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    model: str = _setting("", "An .onnx, .safetensors or .engine file. Empty for the bundled one.")
    backend: str = _setting("auto", "What runs the model.", BACKENDS)
    camera_file: str = _setting("", "A ROS calibration file, used instead of camera_info.")
    fov_deg: float = _setting(
        0.0, "Angle across the picture, used instead of camera_info. 0 is off."
    )
    crop: str = _setting(
        "auto", "auto finds the border, none does not, x,y,width,height looks there."
    )
    mask_file: str = _setting("", "An image of the frame's size, black on pixels to ignore.")
    screening: bool = _setting(True, "Refuse pictures that do not look like an airway.")
    screening_threshold: float = _setting(
        SCREENING_THRESHOLD, "The least screening_score that is answered, from 0 to 1."
    )
    check_calibration: bool = _setting(True, "Refuse frames that the calibration does not fit.")
    image_transport: str = _setting(
        "auto",
        "auto takes compressed images only when there are no raw ones.",
        ("auto", "raw", "compressed"),
    )
    ct: str = _setting("", "The patient's airway, as a mask or a mesh. It turns localization on.")
    scale_source: str = _setting(
        "model",
        "Where the metric scale comes from. A ct selects ct, and pose with a ct uses both.",
        ("model", "pose", "ct"),
    )
    steady: bool = _setting(True, "false gives each frame the model's own scale.")
    scale_factor: float = _setting(1.0, "Multiplies the model's scale, for a known size.")
    pose_frame: str = _setting("", "Takes this frame's poses from TF, for the scale.")
    world_frame: str = _setting("", "The TF frame that the patient lies still in. Empty: the root.")
    hand_eye: str = _setting(
        "", "The optical frame in the poses' own: x y z qx qy qz qw, or mde hand-eye's YAML file."
    )
    video_delay_ms: float = _setting(0.0, "How much later than the poses the frames are stamped.")
    autostart: bool = _setting(True, "Configure and activate at start-up.")
    frame_id: str = _setting("", "Replaces the images' frame id on all outputs.", live=True)
    invalid_as_zero: bool = _setting(
        False, "Publish 0 for NaN and +Inf in depth images.", live=True
    )
    points_max_side: int = _setting(DEFAULT_MAX_SIDE, "Long side of points.", MAX_SIDES, live=True)
    rect_max_side: int = _setting(DEFAULT_MAX_SIDE, "Long side of rect/*.", MAX_SIDES, live=True)
    preview_max_side: int = _setting(
        DEFAULT_MAX_SIDE, "Long side of depth/preview.", MAX_SIDES, live=True
    )

    def __post_init__(self) -> None:
        for spec in fields(self):
            value, kind, choices = (
                getattr(self, spec.name),
                type(spec.default),
                spec.metadata["choices"],
            )
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise InputError(f"{spec.name} must be of type {kind.__name__}, not {value!r}")
            if choices and value not in choices:
                raise InputError(f"{spec.name} must be {_spelt_out(choices)}, not {value!r}")
        if self.camera_file and self.fov_deg:
            raise InputError("set camera_file or fov_deg, not both")
        check_scale_factor(self.scale_factor)

    def extrinsics(self) -> HandEye:
        """A `video_delay_ms` other than 0 replaces that in a `hand_eye` file."""
        return read_hand_eye(self.hand_eye, self.video_delay_ms or None)

    def pose_source(self, hand_eye: HandEye) -> PoseBuffer | TransformTree | None:
        """Return an empty store for the poses, or None if the node takes none."""
        if self.world_frame and not self.pose_frame:
            raise InputError("world_frame needs the parameter pose_frame")
        if self.ct and CT_FRAME in map(frame_id, (self.pose_frame, self.world_frame)):
            raise InputError(
                f"the frame {CT_FRAME} is this node's own estimate, so it can give it no poses; "
                "name frames of the robot or the tracker"
            )
        if self.pose_frame and not tf_message_type():
            raise InputError(f"{NO_TF}; send the poses on a topic, and leave out pose_frame")
        if self.pose_frame:
            return TransformTree(self.pose_frame, self.world_frame, hand_eye)
        return PoseBuffer(hand_eye) if self.scale_source == "pose" else None

    def ct_file(self) -> Path | None:
        if self.scale_source == "ct" and not self.ct:
            raise InputError("scale_source ct needs the parameter ct: the patient's airway")
        return Path(self.ct).expanduser() if self.ct else None

    def scale_in_force(self) -> str:
        if self.pose_frame:
            return "pose"
        return "ct" if self.ct and self.scale_source == "model" else self.scale_source

    def calibration(self, rectified: bool = False) -> Calibration | None:
        if self.camera_file:
            return Camera.from_yaml(Path(self.camera_file).expanduser(), rectified=rectified)
        return FieldOfView(self.fov_deg) if self.fov_deg else None

    def style(self) -> Style:
        return Style(**{spec.name: getattr(self, spec.name) for spec in fields(Style)})

    def framing(self) -> Framing:
        mask = self.mask_file and Path(self.mask_file).expanduser()
        checks = self.screening, self.check_calibration, self.screening_threshold
        return Framing.parse(self.crop, mask, *checks)


def _spelt_out(choices: tuple[str, ...] | range) -> str:
    if isinstance(choices, range):
        return f"from {choices[0]} to {choices[-1]}"
    return " or ".join(choices)


def _given(node: Node, options: dict[str, Any]) -> dict[str, Any]:
    """What the process's and the node's arguments set. Values passed in code beat both."""
    words = [*sys.argv * options.get("use_global_arguments", True), "--"]
    words += options.get("cli_args") or []
    defaults = {spec.name: spec.default for spec in fields(Settings)} | {SIM_TIME: False}
    name = f"{node.get_namespace().rstrip('/')}/{node.get_name()}"
    in_code = {each.name: each.value for each in options.get("parameter_overrides") or []}
    given = read_overrides(words, name, defaults) | in_code
    return {name: value for name, value in given.items() if name in defaults}


class Parameters:
    """Declares `Settings` on a node, and keeps `settings` equal to the node's parameters."""

    def __init__(
        self, node: Node, is_configured: Callable[[], bool], options: dict[str, Any]
    ) -> None:
        """`options` are the keywords that the node was made with."""
        self._is_configured = is_configured
        self._specs = {spec.name: spec for spec in fields(Settings)}
        values, given = {}, _given(node, options)
        if SIM_TIME in given:
            if not isinstance(given[SIM_TIME], bool):
                raise InputError(f"{SIM_TIME} must be true or false, not {given[SIM_TIME]!r}")
            node.set_parameters([Parameter(SIM_TIME, value=given[SIM_TIME])])
        # Checked first, since rclpy raises its own error for a value of no parameter type.
        Settings(**{name: value for name, value in given.items() if name != SIM_TIME})
        for name, spec in self._specs.items():
            choices = spec.metadata["choices"]
            descriptor = ParameterDescriptor(
                description=spec.metadata["description"],
                additional_constraints=_spelt_out(choices) if choices else "",
                read_only=name == "autostart",
                # `Settings` checks types, so that `fov_deg:=90` needs no decimal point.
                dynamic_typing=True,
            )
            value = given.get(name, spec.default)
            values[name] = node.declare_parameter(name, value, descriptor, name in given).value
        self.settings = Settings(**values)
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {each.name: each.value for each in parameters if each.name in self._specs}
        try:
            revised = replace(self.settings, **changes)
            for name, value in changes.items():
                if self._specs[name].metadata["live"] or value == getattr(self.settings, name):
                    continue
                if self._is_configured():
                    raise InputError(
                        f"{name} takes effect on configure: deactivate and clean up first"
                    )
                if name in ("camera_file", "fov_deg"):
                    revised.calibration()
                if name in ("crop", "mask_file", "screening_threshold"):
                    revised.framing()
                if name in ("hand_eye", "video_delay_ms"):
                    revised.extrinsics()
        except MdeError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = revised
        return SetParametersResult(successful=True)
