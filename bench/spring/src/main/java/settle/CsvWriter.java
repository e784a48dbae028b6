package settle;

import java.nio.file.Path;
import java.util.function.BiConsumer;
import org.springframework.batch.infrastructure.item.Chunk;
import org.springframework.batch.infrastructure.item.support.AbstractFileItemWriter;
import org.springframework.core.io.FileSystemResource;

/** FlatFileItemWriter without its string per line: a chunk is formatted straight into one buffer. */
final class CsvWriter<T> extends AbstractFileItemWriter<T> {
    private final BiConsumer<T, StringBuilder> print;
    private final StringBuilder lines = new StringBuilder();

    /** {@code header} may be null. */
    CsvWriter(Path file, String header, BiConsumer<T, StringBuilder> print) {
        this.print = print;
        setName("lines");
        setResource(new FileSystemResource(file));
        setLineSeparator("\n");
        setForceSync(true);
        if (header != null) {
            setHeaderCallback(out -> out.write(header));
        }
    }

    @Override
    public void afterPropertiesSet() {}

    @Override
    protected String doWrite(Chunk<? extends T> chunk) {
        lines.setLength(0);
        for (T item : chunk) {
            print.accept(item, lines);
        }
        return lines.toString();
    }

    static String field(String text) {
        for (int at = 0; at < text.length(); at++) {
            char c = text.charAt(at);
            if (c == ',' || c == '"' || c == '\n' || c == '\r') {
                return '"' + text.replace("\"", "\"\"") + '"';
            }
        }
        return text;
    }
}
