"""What a recipe asks to have simulated. Reading it loads no renderer."""

from typing import Annotated

import msgspec

from mde_core.utils.units import MM

ADULT_TRACHEA = 17 * MM  # Across its narrower axis.
# The thinnest common scopes are about 4 mm across.
SCOPE_RADIUS = 2.0 * MM
MOST_VIEWS = 10_000_000
Count = Annotated[int, msgspec.Meta(ge=1)]


class Simulation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`patients` x `scopes` x `views` pictures, of a mask or mesh, or else of procedural trees."""

    patients: Count
    scopes: Count = 10
    views: Count = 30
    size: Annotated[int, msgspec.Meta(ge=64, le=2048)] = 160
    anatomy: str | None = None
    trachea_mm: Annotated[float, msgspec.Meta(ge=8, le=40)] = ADULT_TRACHEA / MM
    scope_mm: Annotated[float, msgspec.Meta(ge=3, le=10)] = 2 * SCOPE_RADIUS / MM
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    # Scopes are drawn at random, unless one of these fixes them.
    like: str | None = None
    fov_deg: Annotated[float, msgspec.Meta(ge=10, le=170)] | None = None
    plain: bool = False  # One look for every view.
    untextured: bool = False  # That look is a matte grey wall in linear light.
    clutter: bool = False  # Shadows, secretions, instruments and blur, drawn for each view.
    folds: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0  # The share of patients with them.

    def __post_init__(self) -> None:
        if self.like and self.fov_deg:
            raise ValueError("give like or fov_deg, not both")
        if self.patients * self.scopes * self.views > MOST_VIEWS:
            raise ValueError(f"patients x scopes x views may be up to {MOST_VIEWS:,}")
        if self.untextured and not self.plain:
            raise ValueError("untextured needs plain")
        if self.plain and self.clutter:
            raise ValueError("give plain or clutter, not both")
