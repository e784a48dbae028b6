"""Converts each payment to euros and charges a fee on it."""

from datetime import date
from decimal import Decimal

from batchbox import Error, item, processor, settings

RATES = {
    "EUR": Decimal(1),
    "USD": Decimal("0.92"),
    "GBP": Decimal("1.17"),
    "JPY": Decimal("0.0062"),
}
CENT = Decimal("0.01")


@settings
class Settings:
    fee_rate: Decimal


@item
class Payment:
    id: int
    account: str
    booked: date
    amount: Decimal
    currency: str
    merchant: str
    status: str


@item
class Settled:
    id: int
    account: str
    booked: date
    eur: Decimal
    fee: Decimal
    merchant: str


@processor
def settle(payment: Payment, settings: Settings) -> Settled | None:
    if payment.status == "VOID":
        return None
    if payment.currency not in RATES:
        raise Error("data.currency", f'"{payment.currency}" has no rate', field="currency")
    eur = (payment.amount * RATES[payment.currency]).quantize(CENT)
    fee = (eur * settings.fee_rate).quantize(CENT)
    return Settled(payment.id, payment.account, payment.booked, eur, fee, payment.merchant.upper())
