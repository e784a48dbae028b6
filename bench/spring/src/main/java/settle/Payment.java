package settle;

import java.math.BigDecimal;
import java.time.LocalDate;

record Payment(
        long id,
        String account,
        LocalDate booked,
        BigDecimal amount,
        String currency,
        String merchant,
        String status) {
    static final String HEADER = "id,account,booked,amount,currency,merchant,status";

    void print(StringBuilder line) {
        line.append(id).append(',');
        line.append(CsvWriter.field(account)).append(',');
        line.append(booked).append(',');
        line.append(amount).append(',');
        line.append(CsvWriter.field(currency)).append(',');
        line.append(CsvWriter.field(merchant)).append(',');
        line.append(CsvWriter.field(status)).append('\n');
    }
}
