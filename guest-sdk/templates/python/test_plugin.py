"""After the first build, run these with `.venv/bin/python -m unittest`."""

import unittest
from decimal import Decimal

from batchbox import Error
from plugin import Payment, Settings, charge

SETTINGS = Settings(fee_rate=Decimal("0.015"))


class Charge(unittest.TestCase):
    def test_a_tie_goes_to_the_even_cent(self):
        self.assertEqual(charge(Payment(Decimal("3.00")), SETTINGS).fee, Decimal("0.04"))

    def test_a_negative_amount_is_an_error(self):
        self.assertRaises(Error, charge, Payment(Decimal(-1)), SETTINGS)
