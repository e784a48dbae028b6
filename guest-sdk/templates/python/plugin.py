"""Charges a fee on each payment."""

from decimal import Decimal

from batchbox import Error, item, processor, settings


@settings
class Settings:
    fee_rate: Decimal


@item
class Payment:
    amount: Decimal


@item
class Fee:
    fee: Decimal


@processor(keep=True)
def charge(payment: Payment, settings: Settings) -> Fee:
    if payment.amount < 0:
        raise Error("data.amount", "it is negative", field="amount")
    return Fee((payment.amount * settings.fee_rate).quantize(Decimal("0.01")))
