"""What a model with a recognition head makes of a picture, besides its depth."""

from dataclasses import dataclass

from mde_core.utils.arrays import Array

# The kinds of picture that hold no depth, in the order of the network's outputs.
UNUSABLE = {
    "not_airway": "the picture does not look like an airway; is the scope outside the patient?",
    "smeared": "the lens is smeared or fogged",
    "on_wall": "the picture shows no relief; is the lens against the wall?",
}
FAMILIAR = 1.3  # The most unfamiliarity. A model's validation views have a median of 1.


@dataclass(frozen=True, eq=False)
class Recognition:
    instrument: Array  # Its probability at each pixel of the view.
    unusable: dict[str, float]  # The probability of each kind in `UNUSABLE`.
    unfamiliarity: float  # How unlike the picture is to those that the model learnt from.

    @classmethod
    def of(cls, outputs: dict[str, Array]) -> "Recognition":
        unusable = {kind: float(outputs[kind]) for kind in UNUSABLE}
        return cls(outputs["instrument"], unusable, float(outputs["unfamiliarity"]))

    @property
    def screening_score(self) -> float:
        """The probability that the picture is a clear view of an airway."""
        return max(1 - sum(self.unusable.values()), 0.0)

    @property
    def is_familiar(self) -> bool:
        return self.unfamiliarity <= FAMILIAR

    def refusal(self, threshold: float) -> str | None:
        """The likeliest reason why the picture holds no depth, if it scores under `threshold`."""
        if self.screening_score >= threshold:
            return None
        return UNUSABLE[max(self.unusable, key=self.unusable.__getitem__)]
