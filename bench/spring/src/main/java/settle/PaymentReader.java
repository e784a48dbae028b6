package settle;

import java.math.BigDecimal;
import java.time.LocalDate;
import org.springframework.batch.infrastructure.item.file.FlatFileItemReader;
import org.springframework.core.io.InputStreamResource;

/** Reads the payments of one slice. The mapper is hand-written because a tokenizer and a FieldSet cost far more. */
final class PaymentReader extends FlatFileItemReader<Payment> {
    PaymentReader(Slice slice) {
        super(new InputStreamResource(slice::open), (line, number) -> payment(line));
        setName("payments");
        setLinesToSkip(slice.isFirst() ? 1 : 0);
        setComments(new String[0]);
        setRecordSeparatorPolicy(new QuotedLineBreaks());
    }

    private static Payment payment(String line) {
        Fields fields = new Fields(line);
        Payment payment = new Payment(
                Long.parseLong(fields.next()),
                fields.next(),
                date(fields.next()),
                new BigDecimal(fields.next()),
                fields.next(),
                fields.next(),
                fields.next());
        if (fields.hasNext()) {
            throw new IllegalArgumentException("too many fields");
        }
        return payment;
    }

    /** LocalDate.parse goes through a general formatter, so it only gets the dates of an unusual shape. */
    static LocalDate date(String text) {
        if (text.length() != 10 || text.charAt(4) != '-' || text.charAt(7) != '-') {
            return LocalDate.parse(text);
        }
        return LocalDate.of(
                Integer.parseInt(text, 0, 4, 10), Integer.parseInt(text, 5, 7, 10), Integer.parseInt(text, 8, 10, 10));
    }
}
