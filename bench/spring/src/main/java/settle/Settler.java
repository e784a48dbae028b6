package settle;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.Locale;
import java.util.Map;
import org.springframework.batch.infrastructure.item.ItemProcessor;

/** The business logic: filters void payments, converts the rest to euros and charges the fee. */
final class Settler implements ItemProcessor<Payment, Settlement> {
    private static final BigDecimal FEE = new BigDecimal("0.015");
    private static final Map<String, BigDecimal> RATES = Map.of(
            "EUR", BigDecimal.ONE,
            "USD", new BigDecimal("0.92"),
            "GBP", new BigDecimal("1.17"),
            "JPY", new BigDecimal("0.0062"));

    @Override
    public Settlement process(Payment payment) {
        if (payment.status().equals("VOID")) {
            return null;
        }
        BigDecimal rate = RATES.get(payment.currency());
        if (rate == null) {
            throw new IllegalArgumentException("unknown currency " + payment.currency());
        }
        BigDecimal eur = toCents(payment.amount().multiply(rate));
        BigDecimal fee = toCents(eur.multiply(FEE));
        String merchant = payment.merchant().toUpperCase(Locale.ROOT);
        return new Settlement(payment.id(), payment.account(), payment.booked(), eur, fee, merchant);
    }

    private static BigDecimal toCents(BigDecimal amount) {
        return amount.setScale(2, RoundingMode.HALF_EVEN);
    }
}
