"""`widemargin inspect`."""

from argparse import Namespace

from widemargin import storage
from widemargin.cli import printing


def run(settings: Namespace) -> None:
    printing.show(printing.describe_model(storage.load(settings.model)), settings.json)
