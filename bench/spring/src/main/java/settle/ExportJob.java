package settle;

import java.time.LocalDate;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.step.Step;
import org.springframework.batch.infrastructure.item.database.builder.JdbcCursorItemReaderBuilder;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.RowMapper;

/** From a table to a file, with one cursor for each partition's range of ids. */
record ExportJob(Settings settings, Steps steps) {
    private static final RowMapper<Payment> PAYMENT = (row, number) -> new Payment(
            row.getLong(1),
            row.getString(2),
            row.getObject(3, LocalDate.class),
            row.getBigDecimal(4),
            row.getString(5),
            row.getString(6),
            row.getString(7));

    Job build() {
        JdbcTemplate server = new JdbcTemplate(Database.POSTGRESQL.connect(settings.server()));
        long share = server.queryForObject("SELECT max(id) FROM payments", Long.class) / settings.partitions() + 1;
        return steps.joined(index -> export(index, share)).build();
    }

    private Step export(int index, long share) {
        var reader = new JdbcCursorItemReaderBuilder<Payment>()
                .name("payments")
                .dataSource(Database.POSTGRESQL.connect(settings.server()))
                .sql("SELECT * FROM payments WHERE id >= ? AND id < ? ORDER BY id")
                .queryArguments(index * share, (index + 1) * share)
                .connectionAutoCommit(false)
                .fetchSize(5000)
                .verifyCursorPosition(false)
                .rowMapper(PAYMENT)
                .build();
        String header = index == 0 ? Payment.HEADER : null;
        return steps.chunks("export", reader, null, new CsvWriter<Payment>(steps.output(index), header, Payment::print));
    }
}
