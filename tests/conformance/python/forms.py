"""Lets the setting `does` select one of several processors, so that one build covers every form of a processor."""

import json

from batchbox._roles import DEFINED
from batchbox._stages import Processor

FORMS: dict[str, Processor] = {}


def save_form(name: str) -> None:
    """Unregisters the processor that was defined last, and keeps it as the form `name`."""
    FORMS[name] = DEFINED.pop(Processor.INTERFACE)


class DelegatingProcessor(Processor):
    def open(self, settings: str, saved: str | None) -> None:
        self.__dict__ = vars(FORMS.get(json.loads(settings).get("does"), self))
        super().open(settings, saved)


def delegate_to_forms() -> None:
    """Makes the processor that was defined last become the form that `does` names, if there is one."""
    DEFINED[Processor.INTERFACE].__class__ = DelegatingProcessor
