package settle;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import javax.sql.DataSource;
import org.postgresql.PGConnection;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.infrastructure.item.ItemWriter;
import org.springframework.batch.infrastructure.item.database.builder.JdbcBatchItemWriterBuilder;
import org.springframework.jdbc.datasource.DataSourceUtils;

/** From a file to a table. The repository shares its database, so that one commit covers rows and checkpoint. */
record LoadJob(Settings settings, Steps steps, DataSource database) {
    Job build() throws IOException {
        List<Slice> slices = Slice.cut(settings.input(), settings.partitions());
        return steps.job(index -> steps.chunks("load", new PaymentReader(slices.get(index)), null, writer()))
                .build();
    }

    private ItemWriter<Payment> writer() {
        return settings.work() == Settings.Work.COPY ? copy() : inserts();
    }

    private ItemWriter<Payment> inserts() {
        return new JdbcBatchItemWriterBuilder<Payment>()
                .dataSource(database)
                .sql("INSERT INTO payments VALUES (?, ?, ?, ?, ?, ?, ?)")
                .assertUpdates(false)
                .itemPreparedStatementSetter((payment, statement) -> {
                    statement.setLong(1, payment.id());
                    statement.setString(2, payment.account());
                    statement.setObject(3, payment.booked());
                    statement.setBigDecimal(4, payment.amount());
                    statement.setString(5, payment.currency());
                    statement.setString(6, payment.merchant());
                    statement.setString(7, payment.status());
                })
                .build();
    }

    /** The volatile condition keeps the server from buffering, which is faster for so few rows. */
    private ItemWriter<Payment> copy() {
        StringBuilder lines = new StringBuilder();
        return chunk -> {
            lines.setLength(0);
            chunk.forEach(payment -> payment.print(lines));
            byte[] bytes = lines.toString().getBytes(StandardCharsets.UTF_8);
            DataSourceUtils.getConnection(database)
                    .unwrap(PGConnection.class)
                    .getCopyAPI()
                    .copyIn("COPY payments FROM STDIN (FORMAT csv) WHERE random() >= 0", new ByteArrayInputStream(bytes));
        };
    }
}
