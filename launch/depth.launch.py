"""Starts the depth node, and RViz if asked. List the arguments with `--show-args`."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(get_package_share_directory("mde_ros")) / "config"

# name: (default, description)
ARGUMENTS = {
    "namespace": ("endoscope", "The namespace of the node and its topics"),
    "image_topic": ("image_raw", "The camera's images; /compressed below it is heard too"),
    "camera_info_topic": ("", "The camera's calibration (default: camera_info beside the images)"),
    "pose_topic": ("pose", "The camera's PoseStamped, for scale_source:=pose"),
    "params_file": ("depth.yaml", "A parameter file, or a preset: depth.yaml, slam.yaml"),
    "rviz": ("false", "Also start RViz"),
    "rviz_frame": ("", "RViz's fixed frame (default: frame_id, or endoscope_optical_frame)"),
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
    "image_transport": (str, "auto, raw or compressed"),
    "frame_id": (str, "Replaces the images' frame id"),
    "scale_source": (str, "Where the metric scale comes from: model or pose"),
    "hand_eye": (str, "The optical frame in the pose topic's own: x y z qx qy qz qw"),
    "video_delay_ms": (float, "How much later than the poses the frames are stamped"),
    "invalid_as_zero": (bool, "Publish 0 for NaN and +Inf"),
    "autostart": (bool, "false leaves the node to a lifecycle manager"),
    "use_sim_time": (bool, "Use /clock"),
}
TRUTH = {"true": True, "1": True, "false": False, "0": False}


def _typed(name: str, text: str, kind: type) -> object:
    try:
        return TRUTH[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = "true or false" if kind is bool else "a number"
        raise RuntimeError(f"{name} must be {wanted}, not {text!r}") from None


def _params_file(name: str) -> str:
    for path in (Path(name).expanduser(), CONFIG / name):
        if path.is_file():
            return str(path)
    # launch_ros would only warn, and start the node with defaults.
    raise RuntimeError(f"params_file {name}: no such file")


def _nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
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
        parameters=[_params_file(given["params_file"]), *([overrides] if overrides else [])],
        remappings=[
            ("image_raw", given["image_topic"]),
            ("pose", given["pose_topic"]),
            ("camera_info", given["camera_info_topic"] or f"{camera}{slash}camera_info"),
        ],
        output="screen",
    )
    if not _typed("rviz", given["rviz"], bool):
        return [depth]
    frame = given["rviz_frame"] or given["frame_id"] or "endoscope_optical_frame"
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"] or "/",
        arguments=["-d", str(CONFIG / "depth.rviz"), "-f", frame],
        parameters=[{"use_sim_time": overrides.get("use_sim_time", False)}],
    )
    return [depth, rviz]


def generate_launch_description() -> LaunchDescription:
    declared = ARGUMENTS | {name: ("", text) for name, (_, text) in PARAMETERS.items()}
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in declared.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=_nodes)])
