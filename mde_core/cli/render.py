"""Render labelled views of a CT airway, a mesh or a procedural tree."""

import argparse
import sys
from pathlib import Path

from mde_core.cli import options
from mde_core.cli.pose_options import add_pose_log, pose_log_options
from mde_core.geometry.camera import Camera, FieldOfView
from mde_core.io.sources.factory import open_input
from mde_core.io.trajectories.poses import read_poses
from mde_core.utils.errors import InputError
from mde_core.utils.extras import needs_extra

EXAMPLE = "mde render airway.nii.gz --like data/real --scatter --frames 2500 --out data/renders/a"
DEFAULT_SIZE, DEFAULT_FOV, DEFAULT_FRAMES = (256, 256), 110.0, 200
LIKE_SIZE, EXAMINATION_FRAMES = 518, 1200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "anatomy",
        type=Path,
        nargs="?",
        metavar="MASK_OR_MESH",
        help="NIfTI, NRRD, or STL, PLY, OBJ, VTK in mm (default: a procedural tree)",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the sequence folder to make")
    add("--bag", action="store_true", help="make DIR a ROS 2 bag instead")
    add("--label", help="the lumen's value or segment name, in a mask with several")
    add("--any-shape", action="store_true", help="take a phantom that does not look like an airway")
    add("--vary", action="store_true", help="make a new patient of it: size, rings and lesions")
    options.add_calibration(parser)
    add("--like", type=Path, metavar="DIR", help="take lens and border from mde extract's frames")
    add(
        "--size",
        type=options.frame_size,
        metavar="W[xH]",
        help=f"default: the camera's, {LIKE_SIZE} with --like, or else {DEFAULT_SIZE[0]}",
    )
    add("--border", choices=("round", "octagon", "none"), help="default: round; none with --camera")
    add(
        "--frames",
        type=options.between(1, 1_000_000),
        help=f"how many views (default: {DEFAULT_FRAMES}, or {EXAMINATION_FRAMES} for an "
        "examination)",
    )
    add(
        "--scatter",
        action="store_true",
        help="unrelated views, each with its own look, for training",
    )
    add(
        "--examination",
        action="store_true",
        help="a video in and out of several lobes, with its CT, for testing localization",
    )
    add(
        "--poses",
        type=Path,
        metavar="LOG",
        help="camera poses in the anatomy's LPS frame",
    )
    add("--overlay", type=Path, metavar="INPUT", help="real frames to draw the geometry over")
    add("--seed", type=options.between(0, 2**32), default=0, help="another gives other views")
    add_pose_log(parser)
    options.add_topics(parser)


def run(args: argparse.Namespace) -> None:
    _check_combination(args)
    print("preparing the airway", file=sys.stderr)
    with needs_extra("sim"):
        from mde_core.sim.examination.recording import render_examination
        from mde_core.sim.job import RenderJob, render_sequence
        from mde_core.sim.scope import Scope
    real = open_input(args.overlay, options.reader_options(args)) if args.overlay else None
    size = next(iter(real)).rgb.shape[1::-1] if real else args.size
    if args.like:
        scope = Scope.like(args.like, min(size) if size else LIKE_SIZE)
    elif args.camera:
        camera = Camera.from_yaml(args.camera)
        scope = Scope(camera.for_frame(*size) if size else camera, args.border or "none")
    else:
        fov = FieldOfView(DEFAULT_FOV if args.fov is None else args.fov)
        width, height = size or DEFAULT_SIZE
        scope = Scope.equidistant(width, height, fov, args.border or "round")
    log_options = pose_log_options(args)
    job = RenderJob(
        scope=scope,
        anatomy=args.anatomy,
        label=args.label,
        any_shape=args.any_shape,
        vary=args.vary,
        poses=read_poses(args.poses, dropouts=True, options=log_options) if args.poses else None,
        frames=args.frames or (EXAMINATION_FRAMES if args.examination else DEFAULT_FRAMES),
        scatter=args.scatter,
        real=real,
        match=log_options.match,
        seed=args.seed,
        as_bag=args.bag,
    )
    if args.examination:
        render_examination(job, args.out)
        print(f"wrote a simulated examination of {job.frames} frames to {args.out}")
        return
    written, outside = render_sequence(job, args.out)
    causes = "their poses lie outside the airway, or in a gap of the tracker's"
    note = f" ({outside} have no depth: {causes})" if outside else ""
    print(f"wrote {written} simulated views to {args.out}{note}")


def _check_combination(args: argparse.Namespace) -> None:
    if args.like and (args.camera or args.fov or args.border):
        raise InputError("--like fixes the lens and the border; drop --camera, --fov and --border")
    if args.examination and (args.poses or args.scatter or args.bag):
        raise InputError("--examination is a video of its own; drop --poses, --scatter and --bag")
    if args.poses and (args.frames or args.vary):
        raise InputError("--poses fixes the views and the anatomy; drop --frames and --vary")
    if args.overlay and not (args.anatomy and args.poses and args.camera):
        raise InputError("--overlay needs the anatomy, --poses and --camera")
    if args.overlay and args.size:
        raise InputError("--overlay renders at its frames' size; drop --size")
