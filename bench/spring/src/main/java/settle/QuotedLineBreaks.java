package settle;

import org.springframework.batch.infrastructure.item.file.separator.SimpleRecordSeparatorPolicy;

/** A record goes on while a quote is open. Unlike the default policy, this one gives a backslash no meaning. */
final class QuotedLineBreaks extends SimpleRecordSeparatorPolicy {
    @Override
    public boolean isEndOfRecord(String record) {
        boolean closed = true;
        for (int at = record.indexOf('"'); at >= 0; at = record.indexOf('"', at + 1)) {
            closed = !closed;
        }
        return closed;
    }

    @Override
    public String preProcess(String record) {
        return record + "\n";
    }
}
