package settle;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.step.Step;
import org.springframework.batch.infrastructure.item.ExecutionContext;
import org.springframework.batch.infrastructure.item.ItemProcessor;
import org.springframework.batch.infrastructure.item.ItemReader;
import org.springframework.batch.infrastructure.item.ItemStream;
import org.springframework.batch.infrastructure.item.file.FlatFileItemReader;
import org.springframework.batch.infrastructure.item.file.MultiResourceItemReader;
import org.springframework.core.io.FileSystemResource;
import org.springframework.core.io.InputStreamResource;
import org.springframework.core.io.Resource;

/** Copies the CSV files in the input's folder, whose rows have an id and any number of texts. */
record RowsJob(Settings settings, Steps steps) {
    private record Row(long id, String[] texts) {
        static Row parse(String line, int width) {
            Fields fields = new Fields(line);
            Row row = new Row(Long.parseLong(fields.next()), new String[width - 1]);
            Arrays.setAll(row.texts, index -> fields.next());
            if (fields.hasNext()) {
                throw new IllegalArgumentException("too many fields");
            }
            return row;
        }

        void print(StringBuilder line) {
            line.append(id);
            for (String text : texts) {
                line.append(',').append(CsvWriter.field(text));
            }
            line.append('\n');
        }
    }

    /** Numbers the rows of each key. Its counts are saved with each commit. */
    private static final class Tally implements ItemProcessor<Row, Row>, ItemStream {
        private static final String COUNTS = "counts";
        private HashMap<String, Long> counts = new HashMap<>();

        @Override
        @SuppressWarnings("unchecked") // Only update puts it there.
        public void open(ExecutionContext saved) {
            if (saved.containsKey(COUNTS)) {
                counts = (HashMap<String, Long>) saved.get(COUNTS);
            }
        }

        @Override
        public void update(ExecutionContext saved) {
            saved.put(COUNTS, counts);
        }

        @Override
        public Row process(Row row) {
            row.texts[1] = counts.merge(row.texts[0], 1L, Long::sum).toString();
            return row;
        }
    }

    Job build() throws IOException {
        List<Path> files;
        try (var all = Files.list(settings.input().getParent())) {
            files = all.filter(file -> file.toString().endsWith(".csv")).sorted().toList();
        }
        String header;
        try (var first = Files.newBufferedReader(files.get(0))) {
            header = first.readLine();
        }
        List<Slice> slices = Slice.cut(files.get(0), settings.partitions());
        return steps.joined(index -> copy(files, slices.get(index), header, index)).build();
    }

    /** One file is cut into slices, and several are shared out whole. */
    private Step copy(List<Path> files, Slice slice, String header, int index) {
        int width = header.split(",").length;
        var lines = new FlatFileItemReader<Row>((line, number) -> Row.parse(line, width));
        lines.setName("rows");
        lines.setComments(new String[0]);
        lines.setRecordSeparatorPolicy(new QuotedLineBreaks());
        lines.setLinesToSkip(files.size() > 1 || slice.isFirst() ? 1 : 0);
        ItemReader<Row> reader = lines;
        if (files.size() == 1) {
            lines.setResource(new InputStreamResource(slice::open));
        } else {
            int parts = settings.partitions();
            List<Path> share = files.subList(files.size() * index / parts, files.size() * (index + 1) / parts);
            var several = new MultiResourceItemReader<Row>(lines);
            several.setResources(share.stream().map(FileSystemResource::new).toArray(Resource[]::new));
            reader = several;
        }
        var writer = new CsvWriter<Row>(steps.output(index), index == 0 ? header : null, Row::print);
        return steps.chunks("copy", reader, settings.work() == Settings.Work.TALLY ? new Tally() : null, writer);
    }
}
