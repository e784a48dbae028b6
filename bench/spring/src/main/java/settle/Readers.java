package settle;

import java.math.BigDecimal;
import javax.xml.stream.XMLEventReader;
import javax.xml.stream.XMLStreamException;
import javax.xml.transform.Source;
import org.springframework.batch.infrastructure.item.ItemReader;
import org.springframework.batch.infrastructure.item.file.FlatFileItemReader;
import org.springframework.batch.infrastructure.item.file.LineMapper;
import org.springframework.batch.infrastructure.item.json.JacksonJsonObjectReader;
import org.springframework.batch.infrastructure.item.json.JsonItemReader;
import org.springframework.batch.infrastructure.item.xml.StaxEventItemReader;
import org.springframework.core.io.FileSystemResource;
import org.springframework.core.io.InputStreamResource;
import org.springframework.oxm.Unmarshaller;
import org.springframework.oxm.UnmarshallingFailureException;
import org.springframework.util.xml.StaxUtils;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.json.JsonMapper;

/** Spring Batch's own readers, with Jackson for JSON, and hand-written mappers for the rest. */
final class Readers {
    private Readers() {}

    /** A JSON array or an XML document cannot be cut, so there the slice is the whole file. */
    static ItemReader<Payment> of(Format format, Slice slice) {
        return switch (format) {
            case CSV -> new PaymentReader(slice);
            case FIXED -> lines(slice, (line, number) -> fixed(line));
            case JSONL -> {
                ObjectReader json = new JsonMapper().readerFor(Payment.class);
                yield lines(slice, (line, number) -> json.readValue(line));
            }
            case JSON -> {
                var file = new FileSystemResource(slice.file());
                var reader = new JsonItemReader<>(file, new JacksonJsonObjectReader<Payment>(Payment.class));
                reader.setName("payments");
                yield reader;
            }
            case XML -> {
                var reader = new StaxEventItemReader<Payment>(new Elements());
                reader.setName("payments");
                reader.setResource(new FileSystemResource(slice.file()));
                reader.setFragmentRootElementName("item");
                yield reader;
            }
        };
    }

    private static ItemReader<Payment> lines(Slice slice, LineMapper<Payment> mapper) {
        var reader = new FlatFileItemReader<>(new InputStreamResource(slice::open), mapper);
        reader.setName("payments");
        reader.setComments(new String[0]);
        return reader;
    }

    private static Payment fixed(String line) {
        return new Payment(
                Long.parseLong(line.substring(0, 10).trim()),
                line.substring(10, 20).trim(),
                PaymentReader.date(line.substring(20, 30)),
                new BigDecimal(line.substring(30, 42).trim()),
                line.substring(42, 45).trim(),
                line.substring(45, 85).trim(),
                line.substring(85, 95).trim());
    }

    private static final class Elements implements Unmarshaller {
        @Override
        public boolean supports(Class<?> type) {
            return type == Payment.class;
        }

        @Override
        public Object unmarshal(Source source) {
            XMLEventReader events = StaxUtils.getXMLEventReader(source);
            try {
                skipToElement(events);
                return new Payment(
                        Long.parseLong(text(events)),
                        text(events),
                        PaymentReader.date(text(events)),
                        new BigDecimal(text(events)),
                        text(events),
                        text(events),
                        text(events));
            } catch (XMLStreamException cause) {
                throw new UnmarshallingFailureException("not a payment", cause);
            }
        }

        private static void skipToElement(XMLEventReader events) throws XMLStreamException {
            boolean found = false;
            while (!found) {
                found = events.nextEvent().isStartElement();
            }
        }

        private static String text(XMLEventReader events) throws XMLStreamException {
            skipToElement(events);
            return events.getElementText();
        }
    }
}
