"""Starts the depth node, and RViz if asked. List the arguments with `--show-args`."""

import inspect
import json
import os
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    ResetLaunchConfigurations,
)
from launch.logging import get_logger, launch_config
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.utilities import make_namespace_absolute, prefix_namespace

from mde_ros.parameter_files import SHARED_FILES, misspelt, sections_in_file

CONFIG = Path(get_package_share_directory("mde_ros")) / "config"
OPTICAL_FRAME = "endoscope_optical_frame"

# name: (default, description)
ARGUMENTS = {
    "namespace": ("endoscope", "The namespace of the node and its topics"),
    "image_topic": ("image_raw", "The camera's images; /compressed below it is heard too"),
    "camera_info_topic": ("", "The camera's calibration (default: camera_info beside the images)"),
    "pose_topic": ("pose", "The scope's poses, for scale_source:=pose"),
    "params_file": ("", "A parameter file, or a preset: depth.yaml, slam.yaml"),
    "rviz": ("false", "Also start RViz"),
    "rviz_frame": ("", f"The camera's frame, for RViz (default: frame_id, or {OPTICAL_FRAME})"),
}
# Arguments that override the parameter file when they are given. name: (type, description)
PARAMETERS = {
    "model": (str, "An .onnx, .safetensors or .engine file (default: the bundled one)"),
    "backend": (str, "auto, tensorrt, torch or openvino"),
    "camera_file": (str, "A ROS calibration file, used instead of camera_info"),
    "fov_deg": (float, "The angle across the picture: a rough calibration"),
    "crop": (str, "auto, none or x,y,width,height"),
    "mask_file": (str, "An image that is black on pixels to ignore"),
    "screening": (bool, "false also answers pictures that do not look like an airway"),
    "screening_threshold": (float, "The least screening_score that is answered, from 0 to 1"),
    "check_calibration": (bool, "false takes a calibration that does not seem to fit the picture"),
    "image_transport": (str, "auto, raw or compressed"),
    "frame_id": (str, "Replaces the images' frame id"),
    "ct": (str, "The patient's airway, as a mask or a mesh. It turns localization on"),
    "scale_source": (str, "Where the metric scale comes from: model, pose or ct"),
    "steady": (bool, "false gives each frame the model's own scale"),
    "scale_factor": (float, "Multiplies the model's scale, for a patient of known size"),
    "pose_frame": (str, "Takes this frame's poses from TF. It selects scale_source:=pose"),
    "world_frame": (str, "The TF frame that the patient lies still in (default: the root)"),
    "hand_eye": (str, "The optical frame in the poses' own: x y z qx qy qz qw, or a YAML file"),
    "video_delay_ms": (float, "How much later than the poses the frames are stamped"),
    "invalid_as_zero": (bool, "Publish 0 for NaN and +Inf"),
    "points_max_side": (int, "The long side of points, in pixels"),
    "rect_max_side": (int, "The long side of rect/*"),
    "preview_max_side": (int, "The long side of depth/preview"),
    "autostart": (bool, "false leaves the node to a lifecycle manager"),
    "use_sim_time": (bool, "Use /clock"),
}
DECLARED = ARGUMENTS | {name: ("", text) for name, (_, text) in PARAMETERS.items()}
TRUTH = {"true": True, "1": True, "false": False, "0": False}


def _typed(name: str, text: str, kind: type) -> object:
    try:
        return TRUTH[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = "true or false" if kind is bool else "a number"
        raise RuntimeError(f"{name} must be {wanted}, not {text!r}") from None


def _passed(context: LaunchContext) -> set[str]:
    """The names of the arguments that this file was given, on the command line or by an include.

    Launch keeps one set of arguments for all files, and does not say whose each is. The actions
    that led here do, and they are on the stack.
    """
    actions = (each.frame.f_locals.get("entity") for each in inspect.stack(0))
    includes = (
        each for each in actions if isinstance(each, IncludeLaunchDescription | GroupAction)
    )
    names: set[str] | None = None
    for action in includes:
        if isinstance(action, IncludeLaunchDescription):
            if names is not None:
                break
            spelt = (
                normalize_to_list_of_substitutions(name) for name, _ in action.launch_arguments
            )
            names = {perform_substitutions(context, name) for name in spelt}
        elif any(isinstance(each, ResetLaunchConfigurations) for each in action.get_sub_entities()):
            return set(DECLARED)  # With forwarding=False, only what the group passes is left.
    # A robot has one clock.
    return set(DECLARED) if names is None else names | {"use_sim_time"}


def _arguments(context: LaunchContext) -> dict[str, str]:
    passed, seen = _passed(context), context.launch_configurations
    for name in passed - DECLARED.keys():
        if meant := misspelt(name, DECLARED):
            raise RuntimeError(f"there is no argument {name}; did you mean {meant}?")
    given = {name: seen[name] if name in passed else each[0] for name, each in DECLARED.items()}
    if others := [name for name in given if given[name] != seen[name]]:
        get_logger("depth.launch.py").warning(
            f"not using the including file's {', '.join(others)}: the include does not pass it on"
        )
    return given


def _params_file(name: str, node: str) -> str:
    for path in (Path(name).expanduser(), CONFIG / name):
        if path.is_file():
            sections_in_file(path, node)  # Refuses a file that has none.
            return str(path)
    # launch_ros would only warn, and start the node with defaults.
    raise RuntimeError(f"params_file {name}: no such file")


def _rviz_arguments(frame: str, has_ct: bool) -> list[str]:
    if not has_ct:
        return ["-d", str(CONFIG / "depth.rviz"), "-f", frame]
    path = CONFIG / "localization.rviz"
    if frame != OPTICAL_FRAME:
        # RViz has no argument for the frame that its view follows.
        text = path.read_text().replace(OPTICAL_FRAME, json.dumps(frame))
        path = Path(launch_config.log_dir) / path.name
        path.write_text(text)
    return ["-d", str(path)]


def _nodes(context: LaunchContext) -> list[Node]:
    given, launch = _arguments(context), context.launch_configurations
    namespace = prefix_namespace(launch.get("ros_namespace"), given["namespace"] or "/")
    node = prefix_namespace(make_namespace_absolute(namespace), "depth_node")
    files = [_params_file(given["params_file"], node)] if given["params_file"] else []
    shared = (each for each in launch.get("global_params", ()) if not isinstance(each, tuple))
    overrides = {
        name: ParameterValue(_typed(name, given[name], kind), value_type=kind)
        for name, (kind, _) in PARAMETERS.items()
        if given[name]
    }
    camera, slash, _ = given["image_topic"].rpartition("/")
    depth = Node(
        package="mde_ros",
        executable="depth_node",
        namespace=given["namespace"] or "/",
        parameters=[*files, *([overrides] if overrides else [])],
        remappings=[
            ("image_raw", given["image_topic"]),
            ("pose", given["pose_topic"]),
            ("camera_info", given["camera_info_topic"] or f"{camera}{slash}camera_info"),
        ],
        additional_env={SHARED_FILES: os.pathsep.join(map(os.path.abspath, shared))},
        output="screen",
    )
    if not _typed("rviz", given["rviz"], bool):
        return [depth]
    in_files = [each.values for file in files for each in sections_in_file(Path(file), node)]
    ct = given["ct"] or next((each["ct"] for each in in_files[::-1] if "ct" in each), "")
    frame = given["rviz_frame"] or given["frame_id"] or OPTICAL_FRAME
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"] or "/",
        arguments=_rviz_arguments(frame, bool(ct)),
        parameters=[{"use_sim_time": overrides.get("use_sim_time", False)}],
    )
    return [depth, rviz]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in DECLARED.items()
    ]
    # In a group, these defaults do not become those of a file that includes this one.
    return LaunchDescription([GroupAction([*arguments, OpaqueFunction(function=_nodes)])])
