package settle;

import java.math.BigDecimal;
import java.time.LocalDate;

record Settlement(long id, String account, LocalDate booked, BigDecimal eur, BigDecimal fee, String merchant) {
    static final String HEADER = "id,account,booked,eur,fee,merchant";

    void print(StringBuilder line) {
        line.append(id).append(',');
        line.append(CsvWriter.field(account)).append(',');
        line.append(booked).append(',');
        line.append(eur).append(',');
        line.append(fee).append(',');
        line.append(CsvWriter.field(merchant)).append('\n');
    }
}
