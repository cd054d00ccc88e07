"""Kernels on states and confounders. Join them with + and *, and scale them by a number.

    Gaussian() * Linear("confounder") + 0.5 * Delta("unit")

A kernel reads the state columns that it names, or "confounder". Without names, `Delta` reads the
label columns and the others read the numeric ones. Numbers are standardised first.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np

from cope.core.arrays import Array
from cope.errors import InputError, unknown

CONFOUNDER = "confounder"


@dataclass(frozen=True, eq=False)
class Points:
    """States or confounder values, one to a row."""

    values: Array
    columns: Mapping[str, list[int]]
    """The columns of `values` under each name."""
    numeric: list[int]
    labels: list[int]

    def __getitem__(self, rows: Array | slice) -> Points:
        return Points(self.values[rows], self.columns, self.numeric, self.labels)

    def select(self, names: tuple[str, ...], labels: bool) -> Array:
        for name in names:
            if name not in self.columns:
                raise unknown("column of a kernel:", name, [*self.columns, CONFOUNDER])
        chosen = [column for name in names for column in self.columns[name]]
        return self.values[:, chosen if names else self.labels if labels else self.numeric]


class Kernel(ABC):
    @abstractmethod
    def __call__(self, left: Points, right: Points) -> Array:
        """The matrix of k(left_i, right_j), for points of one side."""

    @abstractmethod
    def terms(self) -> list[tuple[Product, Product]]:
        """The kernel as a sum of (a kernel on states) × (a kernel on the confounder)."""

    @property
    def is_finite(self) -> bool:
        """Whether a few features give the kernel exactly. They are then always kept."""
        return False

    def __add__(self, other: Kernel) -> Sum:
        return Sum((self, other))

    def __mul__(self, other: Kernel | float) -> Product:
        return Product((self, other)) if isinstance(other, Kernel) else Product((self,), other)

    __rmul__ = __mul__


@dataclass(frozen=True)
class Sum(Kernel):
    parts: tuple[Kernel, ...]

    def __call__(self, left: Points, right: Points) -> Array:
        return np.asarray(sum(part(left, right) for part in self.parts))

    def terms(self) -> list[tuple[Product, Product]]:
        return [term for part in self.parts for term in part.terms()]


@dataclass(frozen=True)
class Product(Kernel):
    """With no parts, the constant kernel."""

    parts: tuple[Kernel, ...] = ()
    factor: float = 1.0

    def __post_init__(self) -> None:
        if not self.factor > 0:
            raise InputError(
                f"A kernel can be scaled only by a positive number, not {self.factor}."
            )

    def __call__(self, left: Points, right: Points) -> Array:
        matrix = np.full((len(left.values), len(right.values)), float(self.factor))
        for part in self.parts:
            matrix *= part(left, right)
        return matrix

    def terms(self) -> list[tuple[Product, Product]]:
        def joined(factors: tuple[Product, ...], factor: float) -> Product:
            parts = tuple(part for each in factors for part in each.parts)
            return Product(parts, float(factor * np.prod([each.factor for each in factors])))

        return [
            (
                joined(tuple(t[0] for t in chosen), self.factor),
                joined(tuple(t[1] for t in chosen), 1),
            )
            for chosen in product(*(part.terms() for part in self.parts))
        ]

    @property
    def is_finite(self) -> bool:
        return len(self.parts) < 2 and all(part.is_finite for part in self.parts)


@dataclass(frozen=True)
class Leaf(Kernel):
    """A kernel with a formula. To add one, subclass this and write `between`."""

    on: str | tuple[str, ...] = ()
    reads_labels: ClassVar[bool] = False

    @abstractmethod
    def between(self, left: Array, right: Array) -> Array:
        """The matrix of k(left_i, right_j), for arrays [point, column]."""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.on,) if isinstance(self.on, str) else tuple(self.on)

    def __call__(self, left: Points, right: Points) -> Array:
        return self.between(*(side.select(self.names, self.reads_labels) for side in (left, right)))

    def terms(self) -> list[tuple[Product, Product]]:
        if CONFOUNDER not in self.names:
            return [(Product((self,)), Product())]
        if len(self.names) > 1:
            raise InputError(f"{self} reads both sides. Multiply one kernel for each instead.")
        return [(Product(), Product((self,)))]


@dataclass(frozen=True)
class Delta(Leaf):
    """k = 1 if the points are equal, and 0 otherwise."""

    reads_labels: ClassVar[bool] = True

    def between(self, left: Array, right: Array) -> Array:
        return np.asarray((left[:, None, :] == right).all(axis=2), float)

    @property
    def is_finite(self) -> bool:
        return True


@dataclass(frozen=True)
class Linear(Leaf):
    """k = x · x'."""

    def between(self, left: Array, right: Array) -> Array:
        return np.asarray(left @ right.T)

    @property
    def is_finite(self) -> bool:
        return True


@dataclass(frozen=True)
class Gaussian(Leaf):
    """k = exp(−r²/2), where r = ‖x − x'‖ / scale. The default scale is √(the dimension)."""

    scale: float | None = None

    def between(self, left: Array, right: Array) -> Array:
        squares = scaled_squares(left, right, self.scale)
        squares *= -0.5
        return np.asarray(np.exp(squares, out=squares))


@dataclass(frozen=True)
class Matern(Leaf):
    """k = p(x) exp(−x), where x = √(2ν) r and p is 1, 1 + x or 1 + x + x²/3."""

    scale: float | None = None
    nu: float = 1.5

    def __post_init__(self) -> None:
        if self.nu not in (0.5, 1.5, 2.5):
            raise InputError(f"nu must be 0.5, 1.5 or 2.5, but it is {self.nu!r}.")

    def between(self, left: Array, right: Array) -> Array:
        x = np.sqrt(2 * self.nu * scaled_squares(left, right, self.scale))
        return np.asarray((1 + x * (self.nu > 1) + x**2 / 3 * (self.nu > 2)) * np.exp(-x))


def scaled_squares(left: Array, right: Array, scale: float | None) -> Array:
    """‖x − x'‖² / scale²."""
    from scipy.spatial.distance import cdist

    if scale is not None and not scale > 0:
        raise InputError(f"A kernel's scale must be positive, but it is {scale!r}.")
    unit = scale or np.sqrt(max(left.shape[1], 1))
    return np.asarray(cdist(left / unit, right / unit, "sqeuclidean"))
