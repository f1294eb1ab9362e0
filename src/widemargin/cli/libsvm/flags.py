"""LIBSVM's flags, which argparse cannot take: `-h` is not help, and `-w-1 5` weighs class -1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Flag(NamedTuple):
    name: str
    kind: Any  # float, int, str, a range of choices, or bool for a flag without a value
    default: Any
    meaning: str
    n_values: int = 1


class UsageError(ValueError):
    """The command line is wrong, so the usage should be shown."""


@dataclass
class Settings:
    values: dict[str, Any]
    files: list[str]
    weights: list[tuple[float, float]] = field(default_factory=list)

    def __getattr__(self, name: str) -> Any:
        return self.values[name]


class Program(NamedTuple):
    name: str
    summary: str
    files: tuple[str, ...]
    flags: dict[str, Flag]

    def usage(self) -> str:
        lines = [f"Usage: widemargin {self.name} [options] {' '.join(self.files)}"]
        lines += ["", self.summary, "", "options:"]
        for letter, flag in self.flags.items():
            words = ["-wLABEL" if letter == "w" else f"-{letter}"]
            words += [] if flag.kind is bool else [flag.name] * flag.n_values
            has_default = flag.kind is not bool and flag.default is not None
            default = f" (default {flag.default:g})" if has_default else ""
            lines.append(f"  {' '.join(words):16}{flag.meaning}{default}")
        return "\n".join(lines)

    def parse(self, arguments: Sequence[str]) -> Settings:
        settings = Settings({flag.name: flag.default for flag in self.flags.values()}, [])
        words = list(arguments)
        while words and words[0].startswith("-"):
            word = words.pop(0)
            letter, rest = word[1:2], word[2:]
            if letter not in self.flags or bool(rest) != (letter == "w"):
                raise UsageError(f"Unknown option: {word}")
            flag = self.flags[letter]
            if flag.kind is bool:
                settings.values[flag.name] = True
                continue
            if len(words) < flag.n_values:
                raise UsageError(f"{word} needs a value")
            values = [_convert(words.pop(0), flag.kind, word) for _ in range(flag.n_values)]
            if letter == "w":
                settings.weights.append((_convert(rest, int, word), values[0]))
            else:
                settings.values[flag.name] = values if flag.n_values > 1 else values[0]
        required = [name for name in self.files if not name.startswith("[")]
        if not len(required) <= len(words) <= len(self.files):
            raise UsageError(f"Expected {' '.join(self.files)} after the options")
        settings.files = words
        return settings


def _convert(text: str, kind: Any, flag: str) -> Any:
    if kind is str:
        return text
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (kind is not float and value % 1):
        raise ValueError(
            f"{flag} needs a {'finite' if kind is float else 'whole'} number, not {text!r}"
        )
    if isinstance(kind, range) and int(value) not in kind:
        raise ValueError(f"{flag} must be from {kind[0]} to {kind[-1]}, not {text}")
    return value if kind is float else int(value)


_QUIET = Flag("quiet", bool, False, "print only warnings and errors")
TRAIN = Program(
    "svm-train",
    "Train on a LIBSVM data file and write a LIBSVM model.",
    ("training_set_file", "[model_file]"),
    {
        "s": Flag(
            "svm_type", range(5), 0, "0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR"
        ),
        "t": Flag(
            "kernel_type", range(5), 2, "0 linear, 1 polynomial, 2 RBF, 3 sigmoid, 4 precomputed"
        ),
        "d": Flag("degree", range(2**31), 3, "of the polynomial kernel"),
        "g": Flag("gamma", float, 0.0, "of the kernel; 0 means 1 / the largest index"),
        "r": Flag("coef0", float, 0.0, "of the polynomial and sigmoid kernels"),
        "c": Flag("cost", float, 1.0, "C, for C-SVC, epsilon-SVR and nu-SVR"),
        "n": Flag("nu", float, 0.5, "for nu-SVC, one-class and nu-SVR"),
        "p": Flag("epsilon", float, 0.1, "half the width of epsilon-SVR's tube"),
        "m": Flag("cache", float, 1024.0, "the most megabytes for kernel values"),
        "e": Flag("tolerance", float, 0.001, "the violation at which to stop"),
        "h": Flag("shrinking", range(2), 1, "0 or 1; the solver decides for itself"),
        "b": Flag("probability", range(2), 0, "1 to be able to give probabilities"),
        "w": Flag("weight", float, None, "multiply that class's C, as in -w-1 5"),
        "v": Flag("folds", range(2, 2**31), None, "cross-validate, and write no model"),
        "q": _QUIET,
    },
)
PREDICT = Program(
    "svm-predict",
    "Predict for a LIBSVM data file with a LIBSVM model.",
    ("test_file", "model_file", "output_file"),
    {"b": Flag("probability", range(2), 0, "1 to write probabilities too"), "q": _QUIET},
)
SCALE = Program(
    "svm-scale",
    "Scale a LIBSVM data file to standard output.",
    ("data_filename",),
    {
        "l": Flag("lower", float, -1.0, "what each feature's minimum becomes"),
        "u": Flag("upper", float, 1.0, "what each feature's maximum becomes"),
        "y": Flag("limit", float, None, "scale the labels too, to this lower and upper limit", 2),
        "s": Flag("save", str, None, "write the ranges to this file"),
        "r": Flag("restore", str, None, "use the ranges in this file"),
    },
)
PROGRAMS = {program.name: program for program in (TRAIN, PREDICT, SCALE)}
