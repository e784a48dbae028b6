package settle;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.Locale;
import javax.sql.DataSource;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.datasource.AbstractDataSource;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;
import org.springframework.jdbc.datasource.init.ScriptUtils;

/** Databases for the job repository, each set to sync its log on every commit. */
enum Database {
    HSQLDB("jdbc:hsqldb:file:%s;hsqldb.write_delay=false;hsqldb.tx=mvcc;hsqldb.lock_file=false"),
    SQLITE("jdbc:sqlite:%s?journal_mode=WAL&synchronous=FULL&jdbc.get_generated_keys=false"),
    POSTGRESQL("jdbc:postgresql://%s?user=postgres&reWriteBatchedInserts=true&prepareThreshold=-1");

    private final String url;

    Database(String url) {
        this.url = url;
    }

    /** {@code place} is a file, or a server with its port and database. */
    DataSource connect(String place) {
        return new ConnectionPerThread(url.formatted(place));
    }

    DataSource open(String place) throws SQLException {
        DataSource source = connect(place);
        Connection connection = source.getConnection();
        if (!connection.getMetaData().getTables(null, null, "BATCH_JOB_INSTANCE", null).next()) {
            String schema = "org/springframework/batch/core/schema-" + name().toLowerCase(Locale.ROOT) + ".sql";
            connection.setAutoCommit(false);
            ScriptUtils.executeSqlScript(connection, new ClassPathResource(schema));
            connection.setAutoCommit(true);
        }
        return source;
    }

    /** All that a pool would do for this job, without a pool's start-up time. */
    private static final class ConnectionPerThread extends AbstractDataSource {
        private final ThreadLocal<DataSource> sources;

        ConnectionPerThread(String url) {
            sources = ThreadLocal.withInitial(() -> new SingleConnectionDataSource(url, true));
        }

        @Override
        public Connection getConnection() throws SQLException {
            return sources.get().getConnection();
        }

        @Override
        public Connection getConnection(String user, String password) throws SQLException {
            return getConnection();
        }
    }
}
